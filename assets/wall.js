// The wall is laid out for a small screen and magnified, so that figures and text grow together.
(() => {
  const RELOAD_HOURS = 24; // against a browser's slow leaks
  const TURN_SECONDS = 30;
  const opened = Date.now();
  let turnBegan = opened;

  // Each turn has its own address, so a redraw follows at once and no turn is skipped, whatever `refresh` is.
  function takeTurns() {
    const url = new URL(location.href);
    const isDue = Date.now() - turnBegan >= (Number(url.searchParams.get("every")) || TURN_SECONDS) * 1000;
    const isBusy = document.querySelector("._dash-loading-callback") !== null;
    if (!url.searchParams.has("rotate") || !isDue || isBusy) return;
    turnBegan = Date.now();
    url.searchParams.set("turn", (parseInt(url.searchParams.get("turn")) || 0) + 1);
    history.replaceState(null, "", url);
    dispatchEvent(new PopStateEvent("popstate"));
  }

  function update() {
    const clock = document.getElementById("wall-clock");
    if (!clock) return;
    const [width, height] = innerWidth > innerHeight ? [1024, 576] : [540, 960];
    document.documentElement.style.setProperty("--wall-scale", Math.min(innerWidth / width, innerHeight / height));
    clock.textContent = `${new Date().toISOString().slice(11, 19)} UTC`;
    document.getElementById("wall-age").textContent = document.getElementById("age").textContent;
    takeTurns();
  }

  setInterval(update, 250);
  // Only when the server has just answered: a browser's error page would never recover.
  document.addEventListener("gridboard:heard", () => {
    if (document.getElementById("wall") && Date.now() - opened > RELOAD_HOURS * 3600_000) location.reload();
  });
})();
