// The wall is laid out for a small screen and magnified, so that figures and text grow together.
(() => {
  const RELOAD_HOURS = 24; // against a browser's slow leaks
  const opened = Date.now();

  function update() {
    const clock = document.getElementById("wall-clock");
    if (!clock) return;
    const [width, height] = innerWidth > innerHeight ? [1024, 576] : [540, 960];
    document.documentElement.style.setProperty("--wall-scale", Math.min(innerWidth / width, innerHeight / height));
    clock.textContent = `${new Date().toISOString().slice(11, 19)} UTC`;
    document.getElementById("wall-age").textContent = document.getElementById("age").textContent;
  }

  setInterval(update, 250);
  // Only when the server has just answered: a browser's error page would never recover.
  document.addEventListener("gridboard:heard", () => {
    if (document.getElementById("wall") && Date.now() - opened > RELOAD_HOURS * 3600_000) location.reload();
  });
})();
