// The zoomable timeline: which stretch is in view, the frame around the lanes, and the pointer.

const COLOURS = ["ink", "muted", "rule", "well", "card", "agent", "caller", "network", "buffer", "pass", "fail", "warn"];
const [RULER_PX, OVERVIEW_PX] = [20, 22];
const CLOSEST_MS = 200;
const TICKS_MS = [10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 3e4, 6e4, 12e4, 3e5, 6e5, 18e5, 36e5, 216e5];

class Timeline {
  #stage = byId("stage");
  #fingers = new Map();
  #dragged = false;
  #due = false;

  constructor(call, { onSeek, onFinding, onTurn }) {
    Object.assign(this, { call, onSeek, onFinding, onTurn, fromMs: 0, spanMs: call.endMs, positionMs: 0 }, lanesOf(call));
    this.#listen();
    this.restyle();
    new ResizeObserver(() => {
      if (this.#stage.clientWidth !== this.gutter + this.width) this.#redraw();
    }).observe(this.#stage);
  }

  restyle() {
    const probe = byId("lanes");
    this.colours = {};
    for (const name of COLOURS) {
      probe.style.color = `var(--${name})`;
      this.colours[name] = getComputedStyle(probe).color;
    }
    this.lanes = this.allLanes.filter((lane) => byId("all-lanes").checked || !lane.extra);
    byId("all-lanes").parentElement.hidden = !this.allLanes.some((lane) => lane.extra);
    const marks = [...this.lanes.flatMap((lane) => lane.marks).filter(Boolean), ["ink line", "playhead"]];
    byId("legend").replaceChildren(
      ...marks.map(([style, name]) => element("span", "", element("i", `swatch ${style}`), name)),
    );
    this.#draw();
  }

  view(fromMs, spanMs = this.spanMs) {
    this.spanMs = Math.min(this.call.endMs, Math.max(CLOSEST_MS, spanMs));
    this.fromMs = clamp(fromMs, 0, this.call.endMs - this.spanMs);
    this.#redraw();
  }

  zoom(factor, aboutMs = this.#inView(this.positionMs) ? this.positionMs : this.fromMs + this.spanMs / 2) {
    const spanMs = clamp(this.spanMs / factor, CLOSEST_MS, this.call.endMs);
    this.view(aboutMs - ((aboutMs - this.fromMs) * spanMs) / this.spanMs, spanMs);
  }

  // The view follows the playhead over its edge, but stays where the reader has moved it away.
  moveTo(positionMs, reveal = false) {
    if (!this.#inView(positionMs) && (reveal || this.#inView(this.positionMs))) {
      this.view(positionMs - this.spanMs / 10);
    }
    this.positionMs = positionMs;
    this.#placePlayhead();
  }

  #inView(atMs) {
    return this.fromMs <= atMs && atMs <= this.fromMs + this.spanMs;
  }

  #placePlayhead() {
    const x = this.gutter + ((this.positionMs - this.fromMs) / this.spanMs) * (this.width - 1.5);
    byId("playhead").hidden = !this.#inView(this.positionMs);
    byId("playhead").style.transform = `translateX(${x}px)`;
  }

  #redraw() {
    if (this.#due) return;
    this.#due = true;
    requestAnimationFrame(() => {
      this.#due = false;
      this.#draw();
    });
  }

  #pen(canvas, height, fromMs, toMs) {
    canvas.style.height = `${height}px`;
    canvas.width = Math.round((this.gutter + this.width) * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.translate(this.gutter, 0);
    context.font = `11.5px ${getComputedStyle(canvas).fontFamily}`;
    context.textBaseline = "middle";
    return new Pen(context, this.colours, this.width, fromMs, toMs);
  }

  #draw() {
    // On a phone the lanes need the whole width. The voices go by their colours, and other labels stand above.
    this.gutter = this.#stage.clientWidth > 620 ? 96 : 0;
    this.width = Math.max(1, this.#stage.clientWidth - this.gutter);
    const headPx = (lane) => (this.gutter || !lane.extra ? 0 : 16);
    let height = RULER_PX;
    for (const lane of this.lanes) [lane.top, height] = [height, height + headPx(lane) + lane.height];
    const pen = this.#pen(byId("lanes"), height + 1, this.fromMs, this.fromMs + this.spanMs);
    const { context } = pen;
    const clipped = (top, clipHeight, draw) => {
      context.save();
      context.translate(0, top);
      context.beginPath();
      context.rect(0, 0, this.width, clipHeight);
      context.clip();
      draw();
      context.restore();
    };
    clipped(0, height, () => this.#drawBackdrop(pen, height));
    for (const lane of this.lanes) {
      clipped(lane.top + headPx(lane), lane.height, () => lane.draw(pen));
      this.#drawLabel(pen, lane);
    }
    pen.ink("rule").fillRect(-this.gutter, height, this.gutter + this.width, 1);
    this.#drawOverview();
    this.#placePlayhead();
  }

  #drawBackdrop(pen, height) {
    const tickMs = TICKS_MS.find((ms) => ms / pen.msPerPx > 64) ?? TICKS_MS.at(-1);
    for (let atMs = Math.ceil(pen.fromMs / tickMs) * tickMs; atMs <= pen.toMs; atMs += tickMs) {
      const x = Math.round(pen.x(atMs));
      const text = clock(atMs, tickMs < 100 ? 2 : tickMs < 1000 ? 1 : 0);
      pen.ink("rule", 0.6).fillRect(x, 4, 1, height);
      if (x + 5 + pen.context.measureText(text).width < pen.width) pen.ink("muted").fillText(text, x + 5, 10);
    }
    for (const severity of ["warn", "fail"]) {
      const findings = this.call.findings.filter((finding) => finding[3] === severity);
      pen.shade(findings, severity, 0.17, RULER_PX, height);
    }
  }

  #drawLabel(pen, { label, notes = [], top, extra }) {
    const context = pen.ink("rule");
    context.fillRect(-this.gutter, top, this.gutter + this.width, 1);
    if (!this.gutter && !extra) return;
    context.save();
    context.font = `600 ${context.font}`;
    pen.ink("ink").fillText(label, -this.gutter, top + (this.gutter ? 12.5 : 10));
    const labelPx = context.measureText(label).width;
    context.restore();
    pen.ink("muted");
    if (this.gutter) for (const [text, y] of notes) context.fillText(text, -this.gutter, top + y);
    else context.fillText(notes.map(([text]) => text).join(", then "), labelPx + 8, top + 10);
  }

  #drawOverview() {
    const pen = this.#pen(byId("overview"), OVERVIEW_PX, 0, this.call.endMs);
    if (this.gutter) pen.ink("muted").fillText("Whole call", -this.gutter, OVERVIEW_PX / 2);
    pen.ink("well");
    pen.box(0, 0, this.width, OVERVIEW_PX);
    this.drawOverview(pen, OVERVIEW_PX / 2);
    const [left, width] = [pen.x(this.fromMs), Math.max(3, this.spanMs / pen.msPerPx)];
    pen.ink("card", 0.6).fillRect(0, 0, left, OVERVIEW_PX);
    pen.context.fillRect(left + width, 0, this.width, OVERVIEW_PX);
    for (const finding of this.call.findings) {
      pen.shade([finding], finding[3], 0.25, 0, OVERVIEW_PX);
      pen.shade([finding], finding[3], 1, 0, 4);
    }
    pen.ink("muted", 0.7).strokeRect(left + 0.5, 0.5, width - 1, OVERVIEW_PX - 1);
  }

  // What a pointer event is over.
  #target(event) {
    const frame = this.#stage.getBoundingClientRect();
    const [x, y] = [event.clientX - frame.left, event.clientY - frame.top];
    const reachPx = event.pointerType === "touch" ? 16 : 5;
    const share = clamp((x - this.gutter) / this.width, 0, 1);
    const [atMs, slackMs] = [this.fromMs + share * this.spanMs, (reachPx * this.spanMs) / this.width];
    const lane = this.lanes.findLast(({ top }) => top <= y);
    const turn = lane && y - lane.top >= lane.turnsFrom;
    return { x, y, share, atMs, slackMs, lane, turn, finding: lane?.findingAt?.(atMs, slackMs) ?? -1 };
  }

  #listen() {
    const [stage, overview] = [this.#stage, byId("overview")];
    stage.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      stage.setPointerCapture(event.pointerId);
      this.#dragged = this.#fingers.size > 0;
      this.#fingers.set(event.pointerId, event.clientX);
    });
    stage.addEventListener("pointermove", (event) => {
      if (this.#fingers.has(event.pointerId)) this.#drag(event);
      else this.#hover(event);
    });
    stage.addEventListener("pointerup", (event) => {
      if (!this.#fingers.delete(event.pointerId) || this.#dragged) return;
      const { x, atMs, slackMs, finding, turn } = this.#target(event);
      if (x < this.gutter) return;
      if (finding >= 0) return this.onFinding(finding);
      this.onSeek(atMs);
      if (turn) this.onTurn(atMs - slackMs); // a turn's last condition lies on the edge of the next
    });
    stage.addEventListener("pointercancel", (event) => this.#fingers.delete(event.pointerId));
    stage.addEventListener("pointerleave", () => (byId("tip").hidden = true));
    stage.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });

    const centre = (event) => this.view(this.#target(event).share * this.call.endMs - this.spanMs / 2);
    overview.addEventListener("pointerdown", (event) => {
      overview.setPointerCapture(event.pointerId);
      centre(event);
    });
    overview.addEventListener("pointermove", (event) => event.buttons && centre(event));
  }

  #drag(event) {
    const lastX = this.#fingers.get(event.pointerId);
    if (!this.#dragged && Math.abs(event.clientX - lastX) < 5) return;
    this.#dragged = byId("tip").hidden = true;
    this.#fingers.set(event.pointerId, event.clientX);
    const otherX = [...this.#fingers].find(([id]) => id !== event.pointerId)?.[1];
    if (otherX === undefined) {
      this.view(this.fromMs + ((lastX - event.clientX) * this.spanMs) / this.width);
    } else {
      const apart = (x) => Math.max(20, Math.abs(x - otherX));
      this.zoom(apart(event.clientX) / apart(lastX), this.#target({ clientX: otherX, clientY: 0 }).atMs);
    }
  }

  // A plain turn of the wheel is left to scroll the page.
  #wheel(event) {
    if (event.ctrlKey || event.metaKey) {
      this.zoom(Math.exp(-clamp(event.deltaY, -40, 40) / 100), this.#target(event).atMs);
    } else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      this.view(this.fromMs + ((event.deltaX || event.deltaY) * this.spanMs) / this.width);
    } else {
      return;
    }
    event.preventDefault();
  }

  #hover(event) {
    const { x, y, atMs, slackMs, lane, turn, finding } = this.#target(event);
    const tip = byId("tip");
    tip.hidden = x < this.gutter;
    tip.textContent = [clock(atMs, 3), ...(lane?.describe(atMs, slackMs) ?? [])].join("\n");
    const left = Math.min(x + 12, this.#stage.clientWidth - tip.offsetWidth);
    const below = y + 16 + tip.offsetHeight < this.#stage.clientHeight;
    tip.style.transform = `translate(${left}px, ${below ? y + 16 : y - 8 - tip.offsetHeight}px)`;
    this.#stage.style.cursor = finding >= 0 || turn ? "pointer" : "";
  }
}
