// The event list. It is unpacked when first wanted and shown a page at a time, since a long call has hundreds of
// thousands of events. event_list.py describes a line.

const PAGE_ROWS = 200;
const ROUTINE = /^[^\t]*\t[^\t]*\t[^\t]*\t(audio|tick|tapped|sounded|rtc_stats)\t/;
const FIELD = /(\w+)=((?:"(?:[^"\\]|\\.)*"|\(\d+ bytes\)|[^ "])*)/g;

class EventList {
  #lines = null;
  #texts = null; // what a search looks through
  #matches = [];
  #first = 0;
  #total = 0;

  constructor(positionMs, onChoose) {
    this.onChoose = onChoose;
    byId("search").addEventListener("input", () => this.#filter());
    byId("routine").addEventListener("change", () => this.#filter());
    byId("earlier").addEventListener("click", () => this.#show(this.#first - PAGE_ROWS));
    byId("later").addEventListener("click", () => this.#show(this.#first + PAGE_ROWS));
    byId("at-playhead")?.addEventListener("click", () => this.showFrom(positionMs()));
    const watcher = new IntersectionObserver(
      (changes) => changes.some((change) => change.isIntersecting) && !this.#lines && this.#filter(),
      { rootMargin: "600px" },
    );
    watcher.observe(byId("events"));
  }

  async showFrom(atMs) {
    await this.#filter();
    this.#show(bisect(this.#matches, (line) => parseFloat(line) >= atMs - 0.05));
  }

  async #filter() {
    this.#lines ??= unpack("events")
      .text()
      .then((text) => text.split("\n").slice(0, -1).sort((a, b) => parseFloat(a) - parseFloat(b)));
    const lines = await this.#lines;
    const words = searchWords();
    if (words.length) this.#texts ??= lines.map(searchText);
    const routine = byId("routine").checked;
    this.#matches = lines.filter((line, i) => (words.length ? holdsAll(this.#texts[i], words) : routine || !ROUTINE.test(line)));
    byId("routine").disabled = words.length > 0; // a search goes through everything
    this.#total = lines.length;
    this.#show(0);
  }

  #show(first) {
    const count = this.#matches.length;
    this.#first = clamp(first, 0, count - 1);
    const page = this.#matches.slice(this.#first, this.#first + PAGE_ROWS);
    const end = this.#first + page.length;
    const [from, to, of, total] = [this.#first + 1, end, count, this.#total].map((n) => n.toLocaleString("en"));
    byId("event-count").textContent = `${count > page.length ? `${from} to ${to} of ${of}` : of} shown, of ${total} in all.`;
    byId("event-rows").replaceChildren(...page.map((line) => element("li", "", this.#row(line))));
    byId("event-rows").scrollTop = 0;
    makeOneTabStop(byId("event-rows"));
    byId("earlier").disabled = this.#first === 0;
    byId("later").disabled = end >= count;
  }

  #row(line) {
    const [atMs, delayMs, source, kind, fields] = line.split("\t");
    const row = element(
      "button",
      "",
      element("span", "at", clock(Number(atMs), 3)),
      element("span", "number muted", held(delayMs)),
      element("span", "muted", source),
      element("b", /lost$|error$|^malformed|^overload/.test(kind) ? "fail" : "", kind),
      element("span", "text", fields),
    );
    row.dataset.at = atMs;
    row.addEventListener("click", () => this.onChoose(row, eventDetails(line)));
    return row;
  }
}

const held = (delayMs) => (Number(delayMs) ? `+${span(Number(delayMs))}` : "");

// With its time as this list shows it, and as the other lists do.
function searchText(line) {
  const [atMs, delayMs, ...rest] = line.split("\t");
  return [clock(Number(atMs), 3), clock(Number(atMs)), held(delayMs), ...rest].join(" ").toLowerCase();
}

function eventDetails(line) {
  const [atMs, delayMs, source, kind, fields, raw] = line.split("\t");
  const pairs = [["time", clock(Number(atMs), 3)]];
  if (Number(delayMs)) pairs.push(["before the shaper", clock(atMs - delayMs, 3)], ["in the shaper", span(Number(delayMs))]);
  pairs.push(...[...fields.matchAll(FIELD)].map((match) => match.slice(1)));
  const rows = pairs.map(([name, value]) => element("div", "", element("dt", "", name), element("dd", "", value)));
  return element(
    "div",
    "",
    element("h2", "", kind, " ", element("small", "", `from the ${source}`)),
    element("dl", "fields", ...rows),
    raw && element("pre", "", indented(raw)),
  );
}

function indented(raw) {
  try {
    return JSON.stringify(JSON.parse(raw), null, 2);
  } catch {
    return raw; // it is not JSON, or it was cut short when it was saved
  }
}
