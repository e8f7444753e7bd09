// The only code that changes the URL. Controls and links go through it, and callbacks read it from the `view` store.
(() => {
  const WINDOW = ["from", "to", "last"];
  const gridboard = (window.gridboard ??= {});
  const dash = (window.dash_clientside ??= {});
  const root = document.documentElement;
  const parameters = () => new URLSearchParams(location.search);
  const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);
  let shownPath, shownNames = null;

  // A view's own parameters always include `names`, so a URL without that has yet to be given them.
  function applyView() {
    const given = parameters();
    const link = [...document.querySelectorAll("[data-view]")].find((a) => a.dataset.view === given.get("view")?.toLowerCase());
    document.getElementById("view-title").textContent = link?.textContent ?? "All experiments";
    if (link && !given.has("names")) {
      const missing = [...new URLSearchParams(link.dataset.search)].filter(([name]) => !given.has(name));
      history.replaceState(null, "", `?${new URLSearchParams([...given, ...missing])}`);
    }
    return link?.textContent;
  }

  function publish() {
    const viewTitle = applyView();
    const path = location.pathname.slice(location.pathname.lastIndexOf("/"));
    const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const theme = path === "/wall" ? "dark" : (localStorage.getItem("theme") ?? preferred);
    root.dataset.bsTheme = theme;
    root.dataset.path = path;
    dash.set_props("view", { data: { path, search: location.search.slice(1), theme, base: new URL("./", location).href } });
    if (path !== shownPath) dash.set_props("path", { data: (shownPath = path) });
    if (parameters().get("names") !== shownNames) dash.set_props("names", { data: (shownNames = parameters().get("names")) });
    updateNavigation(viewTitle);
  }

  function updateNavigation(viewTitle) {
    const nav = document.querySelector("nav[data-keep]");
    const keep = nav.dataset.keep.split(" ");
    const search = new URLSearchParams([...parameters()].filter(([name]) => keep.includes(name)));
    for (const link of nav.children) {
      link.search = search;
      link.ariaCurrent = link.pathname === location.pathname ? "page" : null;
    }
    const current = nav.querySelector("[aria-current]");
    nav.scrollLeft = current ? current.offsetLeft - nav.offsetLeft - nav.clientWidth / 2 : 0; // on a phone
    const page = current?.textContent ?? ["site", "src", "dst"].flatMap((name) => search.getAll(name)).join(" → ");
    document.title = [page, viewTitle, "Gridboard"].filter(Boolean).join(" · ");
  }

  // Opens an address with some parameters replaced. A new window replaces all of the old one.
  gridboard.go = (changes, address = location.href) => {
    const url = new URL(address, location.href);
    const names = Object.keys(changes);
    const replaced = [...names, ...(names.some((name) => WINDOW.includes(name)) ? WINDOW : [])];
    for (const name of names.length ? [...replaced, "offset", "skip"] : []) url.searchParams.delete(name);
    for (const name of names) {
      for (const value of [changes[name] ?? []].flat()) url.searchParams.append(name, value);
    }
    if (url.href === location.href) return;
    if (url.pathname !== location.pathname) scrollTo(0, 0);
    history.pushState(null, "", url);
    publish();
  };

  // What each control was last set to from the URL. Any other value is the viewer's doing.
  const written = new Map();

  // The keyboard reaches a Dash dropdown through an input that Dash hides from screen readers.
  function labelDropdowns() {
    for (const input of document.querySelectorAll(".filter .dash-dropdown-focus-target[aria-hidden]")) {
      [input.ariaHidden, input.ariaLabel] = [null, input.closest(".filter").ariaLabel];
    }
  }
  const dropdownWatcher = new MutationObserver(labelDropdowns); // they load later than the page

  // The values that the data has for a filter. Both ends share one list.
  function knownOptions(choices, filter) {
    const either = /^(src|dst)$/.test(filter) ? "site" : filter.replace(/^(src|dst)_/, "");
    return choices?.[either] ?? [];
  }

  // The values that a search with `!` or `*` offers: each name's exclusion, and the text itself.
  function typedValues(text, known) {
    const name = text.replace(/^!\s*/, "").toLowerCase();
    const matches = text.startsWith("!") ? known.filter((option) => !option.disabled && option.value.toLowerCase().includes(name)) : [];
    const isItself = name.includes("*") || (text.startsWith("!") && name && !matches.length);
    return [...(isItself ? [text] : []), ...matches.map((option) => `!${option.value}`)];
  }

  // Keeps the controls and the URL in step: an edited control changes the URL, and the URL sets every control.
  function exchange(_view, choices, _filters, _options, searches, offered) {
    labelDropdowns();
    for (const bar of document.querySelectorAll(".filters")) dropdownWatcher.observe(bar, { childList: true, subtree: true });
    const [, , filters, options] = dash.callback_context.inputs_list;
    const triggered = dash.callback_context.triggered.map((trigger) => trigger.prop_id).filter((id) => !/^choices\.data$|\.search_value$/.test(id));
    const changes = {};
    for (const { id, value } of [...filters, ...options]) {
      const key = JSON.stringify(id, Object.keys(id).sort());
      const isEdit = triggered.length === 1 && triggered[0] === `${key}.value`;
      if (isEdit && written.has(key) && !same(written.get(key), value ?? [])) {
        changes[id.filter ?? id.option] = value === id.default || value === "" ? null : value;
      }
    }
    if (Object.keys(changes).length) gridboard.go(changes);

    const write = ({ id, value }, wanted) => {
      written.set(JSON.stringify(id, Object.keys(id).sort()), wanted);
      return same(value, wanted) ? dash.no_update : wanted;
    };
    const offer = ({ id }, place) => {
      // A dropdown drops a value that it does not offer, and a shared link may name any.
      const known = knownOptions(choices, id.filter);
      const takesPatterns = document.getElementById(`filter-${id.filter}`)?.matches(".patterns");
      const search = (takesPatterns && searches[place]?.trim()) || "";
      const typed = new Set(typedValues(search, known));
      const extra = new Set([...typed, ...parameters().getAll(id.filter)]);
      for (const option of known) extra.delete(option.value);
      const describe = (value) => ({ value, label: takesPatterns ? value.replace(/^!/, "not ") : value, ...(typed.has(value) && { search }) });
      const all = [...[...extra].map(describe), ...known];
      return same(all, offered[place]) ? dash.no_update : all;
    };
    return [
      filters.map((control) => write(control, parameters().getAll(control.id.filter))),
      filters.map(offer),
      options.map((control) => write(control, parameters().get(control.id.option) ?? control.id.default)),
    ];
  }

  function closePopups(except) {
    for (const popup of document.querySelectorAll("details.popup[open]")) popup.open = popup.contains(except);
  }

  function fillWindowForm() {
    const [from, to] = (document.getElementById("window-label").dataset.window ?? "/").split("/");
    const fields = document.getElementById("window-form").elements;
    [fields.from.value, fields.to.value] = [from.slice(0, 16), to.slice(0, 16)];
  }

  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[href]");
    const preset = event.target.closest("[data-last]");
    const isPlain = !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
    // A dropdown's list is drawn outside the popup that holds the dropdown.
    if (event.target.isConnected && !event.target.closest(".dash-dropdown-content")) {
      closePopups(preset || link ? null : event.target);
    }
    if (preset) gridboard.go({ last: preset.dataset.last });
    if (event.target.closest("#window > summary")) fillWindowForm();
    if (event.target.closest("#theme")) {
      localStorage.setItem("theme", root.dataset.bsTheme === "dark" ? "light" : "dark");
      publish();
    }
    if (link && isPlain && link.origin === location.origin && !link.hasAttribute("download") && !link.target) {
      event.preventDefault();
      gridboard.go({}, link.href);
    }
  });
  document.addEventListener("submit", (event) => {
    if (event.target.id !== "window-form") return;
    event.preventDefault();
    closePopups(null);
    gridboard.go(Object.fromEntries(new FormData(event.target)));
  });
  document.addEventListener("keydown", (event) => event.key === "Escape" && closePopups(null));
  addEventListener("popstate", publish);

  dash.url = {
    exchange,
    openMore: (clicks, controls) => (clicks === 1 ? controls : dash.no_update),
    start() {
      publish();
      gridboard.startPolling();
    },
  };
})();
