// What all pages share: the light and dark themes, keys, and the words of a search.

const byId = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const darkScheme = matchMedia("(prefers-color-scheme: dark)");
const asked = new URLSearchParams(location.hash.slice(1));

function element(tag, className, ...content) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...content);
  return made;
}

const searchWords = () => byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
const holdsAll = (text, words) => words.every((word) => text.includes(word));

// Runs the action of a key, unless the key is being typed into a field.
function onKeys(actions) {
  addEventListener("keydown", (event) => {
    const { key, target } = event;
    const action = actions[key.toLowerCase()];
    const typed = target.matches?.("#search, select") && key !== "Escape";
    if (!action || typed || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action(event);
  });
}

// The choice is stored, and also travels in links, since Firefox gives each local file a storage of its own.
function setTheme(theme) {
  if (theme !== "light" && theme !== "dark") return;
  document.documentElement.dataset.theme = theme;
  for (const link of all("a[href]")) {
    const [page, part] = link.getAttribute("href").split("#");
    const carried = new URLSearchParams(part);
    carried.set("theme", theme);
    link.setAttribute("href", `${page}#${carried}`);
  }
  storage((stored) => stored.setItem("playgate-theme", theme));
}

function storage(use) {
  try {
    return use(localStorage);
  } catch {
    return null; // a CI server's sandbox bars it
  }
}

setTheme(asked.get("theme") ?? storage((stored) => stored.getItem("playgate-theme")));
byId("theme").addEventListener("click", () => {
  const { theme = darkScheme.matches ? "dark" : "light" } = document.documentElement.dataset;
  asked.set("theme", theme === "dark" ? "light" : "dark");
  setTheme(asked.get("theme"));
  history.replaceState(null, "", `#${asked}`);
});
onKeys({ t: () => byId("theme").click(), "/": () => byId("search")?.focus(), escape: () => byId("search")?.blur() });
