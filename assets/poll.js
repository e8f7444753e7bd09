// Polls the server's version, asks for the panels when it changes, and warns when the server is lost or slow.
// It stays outside Dash's callbacks, which stall silently when the server does.
(() => {
  const gridboard = (window.gridboard ??= {});
  const POLL_SECONDS = 5;
  const TIMEOUT_SECONDS = 8;
  const LOST_SECONDS = 12;
  const LATE_SECONDS = 20;
  const element = (id) => document.getElementById(id);
  let build, rendered, renderedAt = Date.now(), heardAt = Date.now();
  let unansweredSince = null; // when the oldest reply that the server still owes was requested

  function refreshSeconds() {
    const seconds = parseFloat(new URLSearchParams(location.search).get("refresh"));
    return seconds >= 0 ? seconds : 10;
  }

  function render(state) {
    [rendered, renderedAt] = [state, Date.now()];
    unansweredSince ??= renderedAt;
    dash_clientside.set_props("tick", { data: renderedAt });
  }

  function show(reply) {
    const paused = refreshSeconds() === 0 ? " · paused" : "";
    element("age").textContent = reply.label + paused;
    element("age").className = reply.stale ? "stale" : reply.newest ? "fresh" : "";
    element("stale").textContent = reply.stale ? reply.label : "";
    element("simulated").hidden = !reply.simulated;
    element("sign-out").hidden = !reply.signed_in;
    for (const link of document.querySelectorAll("nav a")) {
      const feeds = link.dataset.feeds;
      link.hidden = Boolean(feeds) && !feeds.split(" ").some((feed) => reply.feeds.includes(feed));
    }
  }

  function receive(reply) {
    if (reply.build !== (build ??= reply.build)) return location.reload();
    const wasLost = document.body.classList.contains("lost");
    heardAt = Date.now();
    show(reply);
    document.dispatchEvent(new Event("gridboard:heard"));
    // A member can be missing from a panel and still answer the poll, so an incomplete page keeps asking.
    const state = element("members").textContent ? heardAt : reply.version;
    const isEmpty = document.querySelector(".notice") !== null;
    const isDue = refreshSeconds() > 0 && (isEmpty || heardAt - renderedAt >= refreshSeconds() * 1000 - 500);
    // While one reply is awaited, asking again would only make Dash discard it.
    const isBusy = document.querySelector("._dash-loading-callback") !== null;
    // The request for the page itself has failed.
    if (!element("page").firstChild && !isBusy && performance.now() > LATE_SECONDS * 1000) return location.reload();
    const isOverdue = isAwaited() && heardAt - renderedAt > (isBusy ? 3 * LATE_SECONDS : 2) * 1000;
    if (wasLost || isOverdue || (state !== rendered && isDue && !isBusy)) render(state);
  }

  function isAwaited() {
    const isAnswered = Number(element("failure").dataset.tick) >= renderedAt;
    if (isAnswered || !document.querySelector("[id$=-body]") || element("failure").textContent) unansweredSince = null;
    return unansweredSince !== null;
  }

  function watch() {
    const isLost = Date.now() - heardAt > LOST_SECONDS * 1000;
    const isLate = isAwaited() && Date.now() - unansweredSince > LATE_SECONDS * 1000;
    const since = new Date(Math.min(heardAt, unansweredSince ?? heardAt)).toISOString().slice(11, 19);
    const trouble = isLost ? "Connection lost" : isLate ? "The server is slow" : "";
    document.body.classList.toggle("lost", isLost);
    element("connection").textContent = trouble && `${trouble}. These figures are from before ${since} UTC.`;
  }

  async function poll() {
    try {
      const response = await fetch("./poll", { signal: AbortSignal.timeout(TIMEOUT_SECONDS * 1000) });
      if (response.status === 401) location.reload(); // which asks for the token
      if (response.ok) receive(await response.json());
    } catch {
      // The watchdog reports it, if it lasts.
    }
    watch();
  }

  gridboard.startPolling = async () => {
    document.addEventListener("visibilitychange", () => document.hidden || poll());
    element("refresh-now").addEventListener("click", () => render(rendered));
    for (;;) {
      await poll();
      const seconds = document.querySelector(".notice") || !rendered ? 2 : POLL_SECONDS;
      await new Promise((wake) => setTimeout(wake, Math.min(refreshSeconds() || seconds, seconds) * 1000));
    }
  };
})();
