// The index's list of calls: search, filters and order.

const calls = all("#calls > li").map((row, rank) => ({
  row,
  rank,
  facets: JSON.parse(row.dataset.facets),
  name: row.querySelector("a").textContent,
  text: row.textContent.toLowerCase(),
}));
const filters = all("#filters [name]");
const ORDERS = {
  worst: (a, b) => a.rank - b.rank,
  newest: (a, b) => b.row.dataset.started.localeCompare(a.row.dataset.started),
  name: (a, b) => a.name.localeCompare(b.name, undefined, { numeric: true }),
};

function showCalls() {
  const words = searchWords();
  for (const { row, facets, text } of calls) {
    row.hidden = !holdsAll(text, words) || filters.some(({ name, value }) => value && !facets[name]?.includes(value));
  }
  byId("count").textContent = `${calls.filter(({ row }) => !row.hidden).length} of ${calls.length} shown.`;
}

for (const filter of filters) {
  const values = [...new Set(calls.flatMap(({ facets }) => facets[filter.name] ?? []))].filter(Boolean).sort();
  filter.append(...values.map((value) => new Option(value, value)));
  filter.hidden = values.length < (filter.name === "fault" ? 1 : 2);
}
for (const button of all("[data-fault]")) {
  button.addEventListener("click", () => {
    for (const filter of filters) filter.value = filter.name === "fault" ? button.dataset.fault : "";
    byId("search").value = "";
    showCalls();
    byId("all").scrollIntoView();
  });
}
byId("order").addEventListener("change", ({ target }) => {
  for (const { row } of calls.sort(ORDERS[target.value])) byId("calls").append(row);
});
byId("filters").addEventListener("input", showCalls);
byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("filters").hidden = false;
showCalls();
document.body.dataset.ready = "true";
