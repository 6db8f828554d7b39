// The details pane: beside the lists on a wide screen, and a sheet over them on a phone.

const narrow = matchMedia("(max-width: 900px)");

class Details {
  row = null; // whose details are shown
  #cameFrom = null;

  constructor() {
    byId("close").addEventListener("click", () => this.close());
  }

  // `content` is for a row that has no template, such as an event.
  show(row, content = byId(row.dataset.details)?.content.cloneNode(true)) {
    this.row?.classList.remove("chosen");
    this.row = content ? row : null;
    this.row?.classList.add("chosen");
    byId("shown").replaceChildren(content ?? "");
    byId("details").classList.toggle("open", Boolean(content));
    byId("details").scrollTop = 0;
  }

  // Scrolls past the verdict if the pane is still below the screen's edge, or covers the player.
  reveal() {
    const [player, pane] = ["player", "details"].map((id) => byId(id)?.getBoundingClientRect());
    if (narrow.matches && this.row && player?.bottom > pane.top) scrollBy(0, player.top);
    const hiddenPx = pane.top - (player?.height ?? 0) - 10;
    if (!narrow.matches && hiddenPx > 0 && pane.bottom > innerHeight) scrollBy(0, hiddenPx);
  }

  close() {
    if (!this.row) return;
    if (byId("details").contains(document.activeElement)) this.focus();
    this.show(null, null);
  }

  // Moves the keyboard into the pane, or back to where it was.
  focus() {
    const inside = byId("details").contains(document.activeElement);
    const target = inside ? this.#cameFrom ?? this.row : byId("details");
    this.#cameFrom = inside || document.activeElement === document.body ? null : document.activeElement;
    target?.focus({ preventScroll: true });
  }
}

// Steps through rows in order of time, going on from the playhead.
class Stepper {
  #last = -1;

  // A row is played from `leadMs` before its time.
  constructor(rows, leadMs) {
    this.rows = rows.toSorted((a, b) => a.dataset.at - b.dataset.at);
    this.leadMs = leadMs;
  }

  chose(row) {
    this.#last = this.rows.indexOf(row);
  }

  next(atMs) {
    const leadingIn = this.#last >= 0 && atMs <= Number(this.rows[this.#last].dataset.at) + 1;
    const index = leadingIn ? this.#last + 1 : bisect(this.rows, (row) => row.dataset.at >= atMs);
    return this.rows[index] ?? this.rows[0];
  }

  previous(atMs) {
    const within = this.#last >= 0 && atMs <= Number(this.rows[this.#last].dataset.end) + 2 * this.leadMs;
    return this.rows.at((within ? this.#last : bisect(this.rows, (row) => row.dataset.at >= atMs)) - 1);
  }
}
