// Joins the sound, the timeline, the lists and the details pane to the buttons and the keyboard.

const LEAD_MS = 1000;
const details = new Details();
const rowOf = (id) => document.querySelector(`button[data-details="${id}"]`);

async function loadCall() {
  const [call, peaks, before, delay, kinds, depth] = await Promise.all([
    unpack("call").json(),
    unpack("peaks").arrayBuffer(),
    ...["before", "delay", "kinds", "depth"].map(unpackSeries),
  ]);
  return { ...call, peaks: new Uint8Array(peaks), before, delay, kinds, depth };
}

function complain(message) {
  Object.assign(byId("trouble"), { hidden: false, textContent: message });
}

function markCurrent(buttons, index) {
  const current = buttons[0]?.closest("ol").querySelector("[aria-current]");
  if (current === buttons[index]) return;
  current?.removeAttribute("aria-current");
  buttons[index]?.setAttribute("aria-current", "true");
}

// Returns what the lists need of the player.
function startPlayer(call) {
  const findings = new Stepper(all("#findings button"), LEAD_MS);
  const turns = new Stepper(all("#turns button:enabled"), 0);
  const utterances = all("#transcript button");
  call.findings = findings.rows.map(({ dataset }) => [+dataset.at, +dataset.end, dataset.kind, dataset.severity]);
  const sound = new Sound(call, follow, (error) =>
    complain(`This browser could not play the sound (${error.message}). Open heard.wav in the run's folder.`),
  );
  byId("all-lanes").checked = !narrow.matches && innerHeight >= 700; // the lists need some of the screen too
  const timeline = new Timeline(call, {
    onSeek: seek,
    onFinding: (index) => choose(findings.rows[index]),
    onTurn(atMs) {
      const row = turns.rows.findLast(({ dataset }) => dataset.at < atMs);
      if (!row) return;
      details.show(row);
      details.reveal();
    },
  });
  let frame = 0;

  function follow() {
    const atMs = sound.positionMs;
    timeline.moveTo(atMs);
    byId("now").textContent = clock(atMs);
    byId("stage").setAttribute("aria-valuenow", Math.round(atMs));
    byId("stage").setAttribute("aria-valuetext", clock(atMs, 0));
    byId("play").classList.toggle("playing", sound.playing);
    byId("play").setAttribute("aria-label", sound.playing ? "Pause" : "Play");
    markCurrent(utterances, bisect(utterances, (button) => button.dataset.at > atMs + 1) - 1);
    cancelAnimationFrame(frame);
    if (sound.playing) frame = requestAnimationFrame(follow);
  }

  function seek(atMs) {
    for (const stepper of [findings, turns]) stepper.chose(null);
    sound.seek(atMs);
    timeline.moveTo(sound.positionMs, true);
  }

  function play(row) {
    const [atMs, endMs] = [Number(row.dataset.at), Number(row.dataset.end)];
    for (const stepper of [findings, turns]) stepper.chose(row);
    sound.play(atMs - (row.dataset.kind ? LEAD_MS : 0));
    if (!row.dataset.kind) return timeline.moveTo(atMs, true);
    const spanMs = Math.min(timeline.spanMs, Math.max(8000, endMs - atMs + 4000));
    timeline.view(atMs - spanMs / 3, spanMs);
  }

  function choose(row) {
    if (!row) return;
    details.show(row);
    details.reveal();
    play(row);
  }

  const step = (sign) => (event) => seek(sound.positionMs + sign * (event.shiftKey ? 10000 : 1000));
  const controls = [
    ["play", " ", () => (sound.playing ? sound.pause() : sound.play())],
    ["next-finding", "n", () => choose(findings.next(sound.positionMs))],
    ["previous-finding", "p", () => choose(findings.previous(sound.positionMs))],
    ["next-turn", "j", () => choose(turns.next(sound.positionMs))],
    ["previous-turn", "k", () => choose(turns.previous(sound.positionMs))],
    ["again", "r", () => details.row && play(details.row)],
    ["zoom-in", "+=", () => timeline.zoom(2)],
    ["zoom-out", "-", () => timeline.zoom(0.5)],
    ["zoom-fit", "0", () => timeline.view(0, call.endMs)],
  ];
  for (const [id, keys, action] of controls) {
    byId(id)?.addEventListener("click", action);
    for (const key of keys) onKeys({ [key]: action });
  }
  onKeys({ arrowleft: step(-1), arrowright: step(1), g: () => byId("gapless").click(), l: () => byId("all-lanes").click() });
  // Space belongs to the player wherever the focus is. Firefox would still press a button as the key comes up.
  addEventListener("keyup", (event) => event.key === " " && event.target.id !== "search" && event.preventDefault());
  for (const box of all(".switch input")) box.addEventListener("keydown", ({ key }) => key === "Enter" && box.click());

  sound.gapless = byId("gapless").checked; // a reload may have kept it
  byId("gapless").addEventListener("change", (event) => {
    sound.gapless = event.target.checked;
    sound.seek(sound.positionMs);
  });
  byId("all-lanes").addEventListener("change", () => timeline.restyle());
  darkScheme.addEventListener("change", () => timeline.restyle());
  byId("theme").addEventListener("click", () => timeline.restyle());
  new ResizeObserver(() =>
    requestAnimationFrame(() => document.documentElement.style.setProperty("--player", `${byId("player").offsetHeight}px`)),
  ).observe(byId("player"));
  return { choose, seek, positionMs: () => sound.positionMs };
}

async function copyCommand() {
  getSelection().selectAllChildren(byId("command")); // left to copy by hand where the clipboard is barred
  try {
    await navigator.clipboard.writeText(byId("command").textContent);
    byId("copy").textContent = "Copied";
  } catch {
    byId("copy").textContent = "Selected";
  }
}

async function start() {
  byId("copy").addEventListener("click", copyCommand);
  startSearch();
  startListKeys();
  const player = byId("player") ? startPlayer(await loadCall()) : { choose: (row) => details.show(row), seek() {} };
  const events = new EventList(player.positionMs, (row, content) => {
    details.show(row, content);
    player.seek(Number(row.dataset.at));
  });
  for (const row of all("button[data-details]")) {
    row.addEventListener("click", (event) => {
      const selecting = event.detail && !getSelection().isCollapsed && row.contains(getSelection().anchorNode);
      if (!selecting) player.choose(row);
    });
  }
  byId("shown").addEventListener("click", async ({ target: { dataset } }) => {
    if (dataset.seek) player.seek(Number(dataset.seek));
    if (dataset.show) {
      details.show(rowOf(dataset.show));
      byId("details").focus({ preventScroll: true });
    }
    if (dataset.events) {
      if (narrow.matches) details.close();
      await events.showFrom(Number(dataset.events));
      byId("events").scrollIntoView();
      byId("event-rows").querySelector("button")?.focus({ preventScroll: true });
    }
  });
  onKeys({ d: () => details.focus(), escape: ({ target }) => target.id === "search" || details.close() });

  // The index links to a kind of finding. Otherwise a wide screen starts with the worst one, or the first turn.
  const linked = all("#findings button").find(({ dataset }) => dataset.kind === asked.get("kind"));
  const first = linked ?? (!narrow.matches && document.querySelector("button[data-details]"));
  if (first) details.show(first);
  if (linked) player.seek(linked.dataset.at - LEAD_MS);
  document.body.dataset.ready = "true";
}

start().catch((error) => {
  if (byId("trouble")) complain(`This browser could not draw the timeline (${error.message}).`);
  throw error;
});
