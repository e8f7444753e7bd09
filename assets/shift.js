// The dialogs for a note and for the handover. They live outside Dash, so a refresh leaves typing alone.
(() => {
  function open(markup) {
    const dialog = Object.assign(document.createElement("dialog"), { innerHTML: markup, className: "sheet" });
    dialog.addEventListener("close", () => dialog.remove());
    dialog.querySelector(".close").addEventListener("click", () => dialog.close());
    document.body.append(dialog);
    dialog.showModal();
    return dialog;
  }

  async function ask(address, options) {
    const response = await fetch(address, options).catch(() => null);
    if (response?.ok) return response.text();
    throw new Error((await response?.json().catch(() => null))?.error ?? "The server does not answer.");
  }

  function addNote({ incident, title, known }) {
    const dialog = open(`<form>
      <h2></h2>
      <label>Ticket link <input name="ticket" type="url" maxlength="500" class="form-control" placeholder="https://"></label>
      <label>Note <textarea name="note" rows="3" maxlength="2000" class="form-control"></textarea></label>
      <p class="aside">This quietens the incident on every screen until it ends. Earlier notes stay.</p>
      <p role="alert" class="worse"></p>
      <footer>
        <button type="button" class="button quiet reopen">Needs attention again</button>
        <button type="button" class="button close">Cancel</button><button class="button primary">Save</button>
      </footer>
    </form>`);
    const form = dialog.querySelector("form");
    const [alert, reopen] = [form.querySelector("[role=alert]"), form.querySelector(".reopen")];
    form.querySelector("h2").textContent = title;
    reopen.hidden = !known;

    async function save(fields) {
      const body = JSON.stringify({ id: incident, ...fields });
      try {
        await ask("./notes", { method: "POST", body, headers: { "Content-Type": "application/json" } });
        dialog.close();
        document.getElementById("refresh-now").click();
      } catch (error) {
        alert.textContent = error.message;
      }
    }

    reopen.addEventListener("click", () => save({}));
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      if (form.ticket.value.trim() || form.note.value.trim()) save(Object.fromEntries(new FormData(form)));
      else alert.textContent = "Give a ticket link or a note.";
    });
  }

  async function showHandover(address) {
    const dialog = open(`<h2>Handover</h2>
      <button class="button primary copy" disabled>Copy</button><pre tabindex="0">…</pre>
      <button class="button close">Close</button>`);
    const copy = dialog.querySelector(".copy");
    try {
      copy.nextElementSibling.textContent = await ask(address);
      copy.disabled = false;
      copy.click();
    } catch (error) {
      copy.nextElementSibling.textContent = error.message;
    }
  }

  document.addEventListener("click", (event) => {
    const [note, handover] = [event.target.closest(".add-note"), event.target.closest("#handover")];
    if (note) addNote(note.dataset);
    if (handover) showHandover(handover.value || "./handover.txt");
  });
})();
