// The timeline's lanes. Each has a `label` and a `height`, draws itself from y = 0 with a Pen, and says in
// `describe` what lies at a moment. `marks` are its entries in the legend: a swatch's classes, and a name. An `extra`
// lane can be hidden. A click below `turnsFrom` opens the turn at that moment.

const [QUIET, SPEECH, LOST] = [0, 1, 2];

// A canvas context that knows the stretch of the call in view.
class Pen {
  constructor(context, colours, width, fromMs, toMs) {
    Object.assign(this, { context, colours, width, fromMs, toMs, msPerPx: (toMs - fromMs) / width });
  }

  x(atMs) {
    return (atMs - this.fromMs) / this.msPerPx;
  }

  ink(colour, alpha = 1) {
    this.context.fillStyle = this.context.strokeStyle = this.colours[colour];
    this.context.globalAlpha = alpha;
    return this.context;
  }

  // Those of `spans` that are in view, each with its left edge and width, cut to just outside the view.
  *placed(spans, leastPx = 1) {
    for (const item of spans) {
      if (item[1] < this.fromMs || item[0] > this.toMs) continue;
      const left = Math.max(-8, this.x(item[0]));
      yield [left, Math.max(leastPx, Math.min(this.width + 8, this.x(item[1])) - left), item];
    }
  }

  shade(spans, colour, alpha, top, height) {
    this.ink(colour, alpha);
    for (const [left, width] of this.placed(spans)) this.context.fillRect(left, top, width, height);
  }

  box(left, top, width, height) {
    if (width < 5) return this.context.fillRect(left, top, width, height);
    this.context.beginPath();
    this.context.roundRect(left, top, width, height, 4);
    this.context.fill();
  }

  label(text, left, middle, room) {
    if (room < 32) return;
    const fits = (length) => this.context.measureText(text.slice(0, length)).width <= room - 10;
    const length = bisect([...Array(text.length).keys()], (index) => !fits(index + 1));
    this.context.fillText(length < text.length - 1 ? `${text.slice(0, length).trimEnd()}…` : text, left, middle);
  }
}

// Gives the highest value of a series over any stretch, at a cost that does not grow with the stretch.
function highest(series, stepMs) {
  const levels = [series];
  for (let last = series; last.length > 256; levels.push(last)) {
    const finer = last;
    last = new series.constructor(Math.ceil(finer.length / 8));
    for (let i = 0; i < finer.length; i++) if (finer[i] > last[i >> 3]) last[i >> 3] = finer[i];
  }
  return (fromMs, toMs) => {
    let [level, sizeMs, most] = [0, stepMs, 0];
    while (level + 1 < levels.length && sizeMs * 16 < toMs - fromMs) [level, sizeMs] = [level + 1, sizeMs * 8];
    const end = Math.min(levels[level].length, toMs / sizeMs);
    for (let i = Math.floor(fromMs / sizeMs); i < end; i++) most = Math.max(most, levels[level][i]);
    return most;
  };
}

const under = (spans, atMs, slackMs) => spans.filter(([from, to]) => from - slackMs <= atMs && atMs <= to + slackMs);
const named = (spans, atMs, slackMs) =>
  under(spans, atMs, slackMs).slice(0, 3).map(([from, to, text]) => `${text} (${span(to - from)})`);

function drawWords(pen, spans, colour, top) {
  for (const [left, width, [, , text]] of pen.placed(spans, 2)) {
    pen.ink(colour, 0.16);
    pen.box(left, top, width, 18);
    pen.ink("ink");
    pen.label(text, Math.max(0, left) + 6, top + 9.5, width + Math.min(0, left) - 10);
  }
}

function drawWave(pen, peak, loudest, colour, middle, reach) {
  const step = 1 / devicePixelRatio;
  const context = pen.ink(colour);
  for (let x = 0; x < pen.width; x += step) {
    const atMs = pen.fromMs + x * pen.msPerPx;
    const half = Math.max(0.4, (peak(atMs, atMs + step * pen.msPerPx) / loudest) ** 1.5 * reach);
    context.fillRect(x, middle - half, step, 2 * half);
  }
}

function voiceLane(label, colour, peak, loudest, waveHeight, words, concealed = []) {
  return {
    label,
    height: waveHeight + (words.length ? 21 : 0),
    turnsFrom: waveHeight,
    marks: [[colour, `${label.toLowerCase()}'s sound`], concealed.length && ["buffer shade", "concealed audio"]],
    draw(pen) {
      pen.shade(concealed, "buffer", 0.35, 0, waveHeight);
      drawWave(pen, peak, loudest, colour, waveHeight / 2, waveHeight / 2 - 3);
      drawWords(pen, words, colour, waveHeight);
    },
    describe: (atMs, slackMs) => [...named(concealed, atMs, slackMs), ...named(words, atMs, 0)],
  };
}

function findingsLane(findings) {
  return {
    label: "Findings",
    height: 24,
    marks: [["fail", "failing finding"], ["warn", "warning"]].filter(([severity]) => findings.some((f) => f[3] === severity)),
    draw(pen) {
      const placed = [...pen.placed(findings, 5)];
      for (const wanted of ["warn", "fail"]) {
        placed.forEach(([left, width, [, , kind, severity]], index) => {
          if (severity !== wanted) return;
          pen.ink(wanted);
          pen.box(left, 4, width, 17);
          const room = (placed[index + 1]?.[0] ?? pen.width) - left - width - 6;
          const textPx = pen.context.measureText(kind).width;
          if (width > textPx + 20) pen.ink("card").fillText(kind, Math.max(0, left) + 6, 13);
          else if (room > textPx) pen.context.fillText(kind, left + width + 5, 13);
        });
      }
    },
    describe: (atMs, slackMs) => named(findings, atMs, slackMs),
    findingAt: (atMs, slackMs) => findings.indexOf(under(findings, atMs, slackMs).at(-1)),
  };
}

function arrivalsLane({ before, delay, kinds, stalls, freezes }) {
  const longestMs = delay.reduce((most, delayMs) => Math.max(most, delayMs), 0);
  return {
    label: "Chunks",
    notes: [["before shaper", 25], ["after shaper", 37]],
    height: 44,
    extra: true,
    marks: [
      ["agent line", "chunk with speech"],
      kinds.includes(QUIET) && ["agent line shade", "chunk without"],
      kinds.includes(LOST) && ["fail line", "lost packet"],
      ["thread", "time in the shaper"],
      stalls.length && ["network shade", "network stall"],
      freezes.length && ["shade", "stall of the test machine"],
    ],
    draw(pen) {
      pen.shade(stalls, "network", 0.2, 0, 44);
      pen.shade(freezes, "muted", 0.3, 0, 44);
      // The strongest kind of chunk in each column of pixels, and a thread from some to where they came out.
      const rows = [0, 1].map(() => new Int8Array(Math.ceil(pen.width)).fill(-1));
      const context = pen.ink("muted", 0.3);
      let threadX = -Infinity;
      context.beginPath();
      for (let i = bisect(before, (atMs) => atMs >= pen.fromMs - longestMs); before[i] <= pen.toMs; i++) {
        const [x, laterX] = [Math.floor(pen.x(before[i])), Math.floor(pen.x(before[i] + delay[i]))];
        if (rows[0][x] < Math.min(kinds[i], SPEECH)) rows[0][x] = Math.min(kinds[i], SPEECH);
        if (rows[1][laterX] < kinds[i]) rows[1][laterX] = kinds[i];
        if (kinds[i] !== LOST && x >= threadX + 3) {
          context.moveTo((threadX = x) + 0.5, 15);
          context.lineTo(laterX + 0.5, 30);
        }
      }
      context.stroke();
      rows.forEach((row, after) =>
        row.forEach((kind, x) => {
          if (kind === LOST) pen.ink("fail").fillRect(x - 1, 27, 2, 16);
          else if (kind >= QUIET) pen.ink("agent", kind ? 0.9 : 0.35).fillRect(x, after ? 30 : 5, 1, 10);
        }),
      );
    },
    describe(atMs, slackMs) {
      const i = bisect(before, (beforeMs) => beforeMs >= atMs - slackMs);
      const fate = kinds[i] === LOST ? "was lost" : `spent ${span(delay[i])} in the shaper`;
      const chunk = before[i] <= atMs + slackMs ? [`the chunk of ${clock(before[i], 3)} ${fate}`] : [];
      return [...chunk, ...named([...stalls, ...freezes], atMs, 0)];
    },
  };
}

function depthLane(depth, stepMs) {
  const deepest = highest(depth, stepMs);
  return {
    label: "Buffer",
    height: 36,
    extra: true,
    marks: [["buffer", "audio in the buffer"]],
    draw(pen) {
      const columns = Array.from({ length: Math.ceil(pen.width) + 1 }, (_, x) =>
        deepest(pen.fromMs + x * pen.msPerPx, pen.fromMs + (x + 1) * pen.msPerPx),
      );
      const topMs = Math.max(...columns);
      this.notes = [[`0 to ${span(topMs)}`, 26]];
      const context = pen.ink("buffer");
      context.beginPath();
      context.moveTo(-2, 34);
      columns.forEach((depthMs, x) => context.lineTo(x, 34 - (30 * depthMs) / (topMs || 1)));
      context.lineTo(pen.width + 2, 34);
      context.stroke();
      pen.ink("buffer", 0.2).fill();
    },
    describe: (atMs) => [`${span(depth[Math.floor(atMs / stepMs)] ?? 0)} of audio queued`],
  };
}

function toolsLane(tools) {
  return {
    label: "Tools",
    height: 24,
    extra: true,
    turnsFrom: 0,
    marks: [["tool", "tool call"]],
    draw(pen) {
      const placed = [...pen.placed(tools, 3)];
      placed.forEach(([left, width, [, , name]], index) => {
        pen.ink("muted", 0.3);
        pen.box(left, 4, width, 17);
        pen.ink("ink");
        const inside = pen.context.measureText(name).width + 22 < width;
        const textX = inside ? Math.max(0, left) + 6 : left + width + 5;
        pen.label(name, textX, 13, inside ? width : (placed[index + 1]?.[0] ?? pen.width) - textX);
      });
    },
    describe: (atMs, slackMs) => named(tools, atMs, slackMs),
  };
}

// Three rows, since conditions often come true together. A name is left out where it would cover another.
function conditionsLane(conditions) {
  const word = ([, name, met]) => (met ? name : `${name} unmet`);
  const rowOf = (name) => ({ answer: 0, text: 1, done: 2, heard: 0, quiet: 1 })[name] ?? 2;
  return {
    label: "Completion",
    height: 44,
    extra: true,
    turnsFrom: 0,
    marks: [["pass dot", "condition met"], conditions.some(([, , met]) => !met) && ["fail dot", "condition never met"]],
    draw(pen) {
      const seen = conditions.filter(([atMs]) => pen.fromMs <= atMs && atMs <= pen.toMs + 1);
      const [freeX, lastX] = [Array(3).fill(0), Array(3).fill(-Infinity)];
      seen.forEach((condition, index) => {
        const [atMs, name, met] = condition;
        const [x, row] = [Math.min(pen.x(atMs), pen.width - 3), rowOf(name)];
        if (met && x < lastX[row] + 2) return;
        lastX[row] = x;
        const context = pen.ink(met ? "pass" : "fail");
        context.beginPath();
        context.arc(x, 9 + 13 * row, 3, 0, 2 * Math.PI);
        context.fill();
        const width = context.measureText(word(condition)).width;
        const next = seen.slice(index + 1, index + 9).find(([, other]) => rowOf(other) === row);
        const left = x + width + 10 < (next ? pen.x(next[0]) : pen.width) ? x + 6 : x - 6 - width;
        const fits = left > freeX[row];
        if (fits) pen.ink(met ? "muted" : "fail").fillText(word(condition), left, 9 + 13 * row);
        freeX[row] = Math.max(x, fits ? left + width : 0) + 5;
      });
    },
    describe: (atMs, slackMs) =>
      conditions
        .filter(([metMs]) => Math.abs(metMs - atMs) <= 2 * slackMs)
        .slice(0, 6)
        .map((condition) => `${word(condition)} at ${clock(condition[0], 3)}`),
  };
}

function lanesOf(call) {
  const half = call.peaks.length / 2;
  const [agent, caller] = [0, half].map((start) => highest(call.peaks.subarray(start, start + half), call.peakMs));
  const loudest = Math.max(32, agent(0, call.endMs), caller(0, call.endMs));
  const lanes = call.hasCaller
    ? [
        voiceLane("Agent", "agent", agent, loudest, 44, call.agentWords, call.concealed),
        voiceLane("Caller", "caller", caller, loudest, 30, call.callerWords),
        call.before.length && arrivalsLane(call),
        call.before.length && call.depth.length && depthLane(call.depth, call.depthMs),
        call.tools.length && toolsLane(call.tools),
        call.conditions.length && conditionsLane(call.conditions),
      ]
    : [voiceLane("Recording", "agent", agent, loudest, 120, [])];
  return {
    allLanes: [call.findings.length && findingsLane(call.findings), ...lanes].filter(Boolean),
    drawOverview(pen, middle) {
      drawWave(pen, agent, loudest, "agent", middle, middle - 3);
      drawWave(pen, caller, loudest, "caller", middle, middle - 3);
    },
  };
}
