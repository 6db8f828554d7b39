// Search over the findings, turns and transcript, by the words and times that they show. And the arrow keys in lists.

function startSearch() {
  const rows = all(".searched li").map((row) => {
    const heading = row.closest(".group")?.querySelector("header").textContent ?? "";
    return { row, text: `${heading} ${row.textContent}`.toLowerCase() };
  });
  byId("search").addEventListener("input", () => {
    const words = searchWords();
    for (const { row, text } of rows) row.hidden = !holdsAll(text, words);
    for (const part of all(".searched, .group, .group details")) part.hidden = !part.querySelector("li:not([hidden])");
    for (const folded of all(".group details")) folded.open = words.length > 0;
    for (const card of all(".about")) card.hidden = words.length > 0;
  });
}

// A list is one stop for Tab, however long it is. Up, Down, Home and End move within it.
function makeOneTabStop(list, row = list.querySelector("li:not([hidden]) > button:enabled")) {
  for (const other of all("button:not([tabindex='-1'])", list)) other.tabIndex = -1;
  if (row) row.tabIndex = 0;
}

function startListKeys() {
  for (const list of all(".rows")) {
    makeOneTabStop(list);
    byId("search").addEventListener("input", () => makeOneTabStop(list));
    list.addEventListener("focusin", ({ target }) => target !== list && makeOneTabStop(list, target));
    list.addEventListener("keydown", (event) => {
      const rows = all("li:not([hidden]) > button:enabled", list);
      const at = rows.indexOf(event.target);
      const to = { ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: rows.length - 1 }[event.key];
      if (to === undefined) return;
      event.preventDefault();
      rows[to]?.focus();
    });
  }
}
