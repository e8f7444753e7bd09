// Puts a report's HTML into the page, asks for its slow part, and prepares it for paper.
(() => {
  const dash = (window.dash_clientside ??= {});
  const root = document.documentElement;
  const part = (name) => document.getElementById(`report-${name}`);
  const WAITING = '<section class="panel"><div class="nothing">Working out the causes of failures…</div></section>';
  const SORTING = ["aria-sort", "style"]; // of a table's headings and rows, which belong to assets/sorting.js

  // Changes only what differs, so that a refresh keeps a table's order, a scroll position and the focus.
  function patch(old, fresh) {
    if (old.isEqualNode(fresh)) return;
    if (old.nodeName !== fresh.nodeName || old.nodeType !== Node.ELEMENT_NODE) return old.replaceWith(fresh);
    for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
      if (old.matches("th, tr") && SORTING.includes(name)) continue;
      if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
      else old.removeAttribute(name);
    }
    patchChildren(old, fresh);
  }

  function patchChildren(old, fresh) {
    const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
    freshes.forEach((child, place) => (olds[place] ? patch(olds[place], child) : old.append(child)));
    for (const child of olds.slice(freshes.length)) child.remove();
  }

  function fill(element, html) {
    if (element.filledWith === html) return;
    const template = document.createElement("template");
    template.innerHTML = element.filledWith = html;
    patchChildren(element, template.content);
  }

  function show(rendered, explained) {
    if (!rendered || !part("top")) return;
    const { search } = rendered;
    const isWaiting = search !== null && explained?.search !== search;
    fill(part("top"), rendered.top);
    fill(part("failures"), isWaiting ? WAITING : search === null ? "" : explained.html);
    fill(part("details"), rendered.details);
    part("failures").ariaBusy = isWaiting;
    // A refresh asks again at most once a minute.
    const request = part("failures").request;
    if (search !== null && (request?.search !== search || Date.now() - request.at > 60000)) {
      dash.set_props("report-request", { data: (part("failures").request = { search, at: Date.now() }) });
    }
    if (!isWaiting && part("print").ariaBusy === "true") printWhenWhole();
  }

  function printWhenWhole() {
    part("print").ariaBusy = part("failures").ariaBusy;
    if (part("print").ariaBusy !== "true") setTimeout(print);
  }

  document.addEventListener("click", (event) => event.target.closest("#report-print") && printWhenWhole());

  let theme;
  addEventListener("beforeprint", () => {
    if (part("top")) [theme, root.dataset.bsTheme] = [theme ?? root.dataset.bsTheme, "light"];
  });
  addEventListener("afterprint", () => {
    if (theme) [root.dataset.bsTheme, theme] = [theme, undefined];
  });

  dash.report = { show };
})();
