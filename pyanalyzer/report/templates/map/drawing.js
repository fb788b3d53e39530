// Draws the live bytes and the offsets.

const MARGIN = { left: 64, right: 10, top: 8, bottom: 22 };
const LINE_HEIGHT = 14;
const LEAST_CLASH_PIXELS = 6;
/** These stay clear of red and amber, which mark things, and are light enough for a dark label. */
const PALETTE = ["#7fb2f0", "#6fcfb4", "#c3a1ee", "#b5d66f", "#5fc6e4", "#eaa6d8", "#7fa88c"];
const OTHER_FILL = "#b4bbc7", LABEL_ON_FILL = "#10141b";
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

/** Gives a colour to each of the operators whose tensors cover most of the map. */
function fillsByOperator() {
  const areas = new Map();
  for (const { op, bytes, lower, upper } of spaces.flatMap((each) => each.tensors)) {
    areas.set(op, (areas.get(op) ?? 0) + bytes * (upper - lower));
  }
  const operators = [...areas.keys()].sort((a, b) => areas.get(b) - areas.get(a));
  return new Map(operators.slice(0, PALETTE.length).map((op, rank) => [op, PALETTE[rank]]));
}
const fills = fillsByOperator();

/** Conversions between pixels, and steps and bytes. */
function scales(canvas, [low, high]) {
  const width = canvas.clientWidth - MARGIN.left - MARGIN.right;
  const height = canvas.clientHeight - MARGIN.top - MARGIN.bottom;
  const [first, last] = view.steps;
  return {
    width, height, low, high, right: MARGIN.left + width, bottom: MARGIN.top + height,
    x: (at) => MARGIN.left + ((at - first) / (last - first)) * width,
    y: (bytes) => MARGIN.top + ((high - bytes) / (high - low)) * height,
    step: (x) => first + ((x - MARGIN.left) / width) * (last - first),
    bytes: (y) => high - ((y - MARGIN.top) / height) * (high - low),
  };
}

const liveScales = () => scales(byId("live"), [0, Math.max(space.live[space.peak], 1) * 1.08]);
const mapScales = () => scales(byId("map"), view.bytes);

/** At most about `count` round numbers of a range, in steps of a power of `base` or, for ten, 2 or 5 times one. */
function ticks([low, high], count, base) {
  const least = Math.max((high - low) / count, 1), power = base ** Math.floor(Math.log(least) / Math.log(base));
  const gap = (base === 10 ? [1, 2, 5, 10] : [1, 2]).map((times) => times * power).find((each) => each >= least);
  const first = Math.ceil(low / gap), length = Math.floor(high / gap) - first + 1;
  return Array.from({ length }, (_, turn) => (first + turn) * gap);
}

/** A step is labelled at its middle, and a time of a list of buffers where it starts. */
function drawStepAxis(context, to) {
  const textOf = (at) => (data.times ? data.times[at] : number(at));
  const widest = largest([0, space.live.length].map((at) => context.measureText(textOf(at)).width));
  context.textAlign = "center";
  for (const at of ticks(view.steps, Math.max(to.width / (1.2 * widest + 18), 1), 10)) {
    const x = to.x(data.times ? at : at + 0.5), half = context.measureText(textOf(at)).width / 2;
    if (x > to.right + 1) continue;
    context.fillRect(x - 0.5, to.bottom, 1, 4);
    context.fillText(textOf(at), clamp(x, half, to.right + MARGIN.right - half), to.bottom + 13);
  }
}

/** Draws the axes, and gives a context that is clipped to the plot. */
function begin(canvas, to) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "11px system-ui, sans-serif";
  context.textBaseline = "middle";
  context.fillStyle = colour("shade");
  context.fillRect(MARGIN.left, MARGIN.top, to.width, to.height);
  context.fillStyle = colour("quiet");
  context.textAlign = "right";
  const isClose = to.high - to.low < to.high / 100;
  for (const bytes of ticks([to.low, to.high], Math.max(to.height / 32, 4), 2)) {
    context.fillText(isClose ? number(bytes) : size(bytes), MARGIN.left - 6, to.y(bytes), MARGIN.left - 8);
  }
  drawStepAxis(context, to);
  context.textAlign = "left";
  context.rect(MARGIN.left, MARGIN.top, to.width, to.height);
  context.clip();
  return context;
}

function line(context, [x, y], [toX, toY], { stroke, width, dashes }) {
  context.save();
  Object.assign(context, { strokeStyle: colour(stroke), lineWidth: width });
  context.setLineDash(dashes);
  context.beginPath();
  context.moveTo(x, y);
  context.lineTo(toX, toY);
  context.stroke();
  context.restore();
}

/** Draws the chosen step, and each limit on the memory. A limit that the plan exceeds is red. */
function drawLines(context, to) {
  const x = to.x(step + 0.5);
  line(context, [x, 0], [x, to.bottom], { stroke: "ink", width: 1, dashes: [4, 3] });
  for (const limit of space.limits) {
    const y = to.y(limit.bytes) + 1;
    line(context, [0, y], [to.right, y], { stroke: limitColour(limit), width: 2, dashes: [8, 4] });
  }
}

const limitColour = (limit) => (limit.bytes < space.used ? "bad" : "good");

/** The step with the most live bytes under a column of pixels, so that no peak is lost between two. */
function busiest(to, x) {
  let best = Math.floor(to.step(x));
  for (let at = best + 1; at < to.step(x + 1) - 0.5; at++) if (space.live[at] > space.live[best]) best = at;
  return best;
}

function drawLive() {
  const to = liveScales(), context = begin(byId("live"), to);
  context.fillStyle = colour("accent");
  for (let x = MARGIN.left; x < to.right; x++) {
    const y = to.y(space.live[busiest(to, x)] ?? 0);
    context.fillRect(x, y, 1, to.y(0) - y);
  }
  drawLines(context, to);
}

/** At least a pixel each way, and cut to near the plot, where a deep zoom cannot lose precision. Null if out of view. */
function rectangle(to, { lower, upper, offset, bytes }) {
  const x = Math.max(to.x(lower), MARGIN.left - 4), y = Math.max(to.y(offset + bytes), MARGIN.top - 4);
  const right = Math.min(to.x(upper), to.right + 4), bottom = Math.min(to.y(offset), to.bottom + 4);
  return right < x || bottom < y ? null : [x, y, Math.max(right - x, 1), Math.max(bottom - y, 1)];
}

function drawMap() {
  const to = mapScales(), context = begin(byId("map"), to);
  const foundTensors = new Set(found.map((each) => each.tensor).filter(Boolean));
  const dimsTheRest = foundTensors.size > 0 || data.clashes.length > 0 || data.faults.length > 0;
  const shown = [];
  for (const tensor of space.tensors) {
    const box = rectangle(to, tensor);
    if (!box) continue;
    const mark = markOf(tensor, foundTensors);
    shown.push({ tensor, box, mark, isDimmed: dimsTheRest && !mark });
  }
  drawTensors(context, shown);
  drawClashes(context, to);
  drawMarks(context, shown);
  drawLines(context, to);
  drawLabels(context, to, shown);
}

/** The colour of a tensor's outline, if it has one. */
function markOf(tensor, foundTensors) {
  if (tensor === chosen?.tensor) return "ink";
  if (foundTensors.has(tensor)) return "found";
  return tensor.faults.length ? "bad" : null;
}

function drawTensors(context, shown) {
  const shade = colour("shade");
  context.strokeStyle = colour("paper");
  for (const { tensor, box, isDimmed } of shown) {
    if (isDimmed) {
      // It is made opaque first, or the tensor that it is written over would show through.
      context.fillStyle = shade;
      context.fillRect(...box);
      context.globalAlpha = 0.35;
    }
    context.fillStyle = fills.get(tensor.op) ?? OTHER_FILL;
    context.fillRect(...box);
    context.globalAlpha = 1;
    if (box[2] > 4 && box[3] > 4) context.strokeRect(...box);
  }
}

function drawClashes(context, to) {
  context.fillStyle = colour("clash");
  for (const clash of clashes) {
    const box = clash.space === space && rectangle(to, clash);
    if (!box) continue;
    const [x, y, width, height] = box;
    const [wider, higher] = [width, height].map((pixels) => Math.max(LEAST_CLASH_PIXELS - pixels, 0));
    // One at offset 0 grows upwards, or the axis would hide half of it.
    const top = Math.min(y - higher / 2, to.bottom - LEAST_CLASH_PIXELS);
    context.fillRect(x - wider / 2, top, width + wider, height + higher);
  }
}

function drawMarks(context, shown) {
  context.lineWidth = 2;
  for (const mark of ["bad", "found", "ink"]) {
    context.strokeStyle = colour(mark);
    for (const each of shown) if (each.mark === mark) context.strokeRect(...each.box);
  }
}

/** As much of the end of a name as fits, or "". */
function fitted(context, name, room) {
  const fits = (text) => context.measureText(text).width <= room;
  if (fits(name)) return name;
  // What says least goes first: a suffix that every name has, or the further names of a fused operator.
  const stem = name.replace(/_output_0$|;.*/, "…");
  if (fits(stem)) return stem;
  for (let length = Math.min(stem.length - 1, Math.floor(room / 4)); length >= 4; length--) {
    const end = `…${stem.slice(-length)}`;
    if (fits(end)) return end;
  }
  return "";
}

/** Names each tensor that has room, and always the chosen one. No label is drawn over another. */
function drawLabels(context, to, shown) {
  const taken = [], ink = colour("ink");
  const isFree = (x, y, width) => taken.every((each) =>
    x + width < each.x || each.x + each.width < x || Math.abs(y - each.y) >= LINE_HEIGHT + 2);

  const ofChosen = shown.find((each) => each.mark === "ink");
  if (ofChosen) taken.push(drawCallout(context, to, ofChosen.box));
  for (const { tensor, box: [left, top, width, height], isDimmed } of shown) {
    const x = Math.max(left, MARGIN.left) + 4, room = Math.min(left + width, to.x(tensor.coveredFrom), to.right) - x - 3;
    if (tensor === chosen || room < 16 || height < LINE_HEIGHT + 2) continue;
    const text = fitted(context, tensor.name, room), textWidth = context.measureText(text).width;
    const y = [top + height / 2, top + 9, top + height - 9].find((each) => isFree(x, each, textWidth));
    if (!text || y === undefined) continue;
    context.fillStyle = isDimmed ? ink : LABEL_ON_FILL;
    context.fillText(text, x, y);
    taken.push({ x, y, width: textWidth });
  }
}

/** Names the chosen value on a tag above its rectangle, and returns the room that the tag takes. */
function drawCallout(context, to, [left, top]) {
  const text = fitted(context, chosen.name, to.width - 8), width = context.measureText(text).width + 8;
  const x = clamp(left - 1, MARGIN.left, to.right - width), y = Math.max(top - 9, MARGIN.top + 8);
  context.fillStyle = colour("ink");
  context.fillRect(x, y - 8, width, 16);
  context.fillStyle = colour("paper");
  context.fillText(text, x + 4, y);
  return { x, y, width };
}

let isDrawPending = false;

/** Draws both charts at the next frame, however often it is called until then. */
function draw() {
  if (isDrawPending) return;
  isDrawPending = true;
  requestAnimationFrame(() => {
    isDrawPending = false;
    drawLive();
    drawMap();
  });
}
