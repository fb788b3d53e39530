// Draws the live bytes and the offsets of a plan. Text from the model only ever goes into textContent.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const MARGIN = { left: 76, right: 10, top: 8, bottom: 22 };
const MOST_LISTED = 100;
const number = (value) => value.toLocaleString("en");
const largest = (values) => values.reduce((a, b) => Math.max(a, b), 0);
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

const spaces = data.spaces.map((space) => {
  const tensors = space.tensors.map(([name, type, op, offset, bytes, lower, upper, aliases]) => ({
    name, type, op, offset, bytes, lower, upper, aliases, faults: [],
    searched: [name, ...aliases].join("\n").toLowerCase(),
  }));
  const top = Math.max(space.bytes, largest(tensors.map((each) => each.offset + each.bytes)), 1);
  // Bytes that tensors share are in one holding only, so the holdings at a step can be added up.
  const holdings = space.holdings.map(([at, bytes, lower, upper]) => ({ tensor: tensors[at], bytes, lower, upper }));
  return { ...space, tensors, holdings, top, peak: space.live.indexOf(largest(space.live)) };
});
const named = new Map();
for (const space of spaces) {
  for (const tensor of space.tensors) {
    tensor.space = space;
    for (const alias of tensor.aliases) if (!named.has(alias)) named.set(alias, tensor);
    named.set(tensor.name, tensor);
  }
}
for (const [name, fault] of data.faults) named.get(name)?.faults.push(fault);
for (const [earlier, later] of data.clashes) {
  named.get(earlier)?.faults.push(`is overwritten by ${later}`);
  named.get(later)?.faults.push(`overwrites ${earlier}`);
}
// Tensors from one operator have one colour. The hues stay clear of red and amber, which mark things.
const fills = new Map();
for (const { op } of named.values()) {
  if (!fills.has(op)) fills.set(op, `hsl(${150 + ((60 + fills.size * 53) % 140)} 48% ${52 + (fills.size % 3) * 8}%)`);
}

let space, view, step, found = new Set(), chosen = null, isDrawPending = false;

function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  return `${+(bytes / 1024 ** power).toPrecision(4)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

// --- Drawing ---

/** Conversions between pixels, and steps and bytes. */
function scales(canvas, [low, high]) {
  const width = canvas.clientWidth - MARGIN.left - MARGIN.right;
  const height = canvas.clientHeight - MARGIN.top - MARGIN.bottom;
  const [first, last] = view.steps;
  return {
    width, height, low, high,
    x: (at) => MARGIN.left + ((at - first) / (last - first)) * width,
    y: (bytes) => MARGIN.top + ((high - bytes) / (high - low)) * height,
    step: (x) => first + ((x - MARGIN.left) / width) * (last - first),
    bytes: (y) => high - ((y - MARGIN.top) / height) * (high - low),
  };
}

function* ticks([low, high], count, base) {
  const gap = Math.max(base ** Math.ceil(Math.log((high - low) / count) / Math.log(base)), 1);
  const every = base === 10 && gap > 1 && (high - low) / gap < count / 2 ? gap / 2 : gap;
  for (let turn = Math.ceil(low / every), left = count + 1; turn * every <= high && left--; turn++) yield turn * every;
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
  for (const bytes of ticks([to.low, to.high], to.height / 30, 2)) {
    context.fillText(isClose ? number(bytes) : size(bytes), MARGIN.left - 6, to.y(bytes), MARGIN.left - 8);
  }
  context.textAlign = "center";
  for (const at of ticks(view.steps, Math.max(to.width / 70, 5), 10)) {
    context.fillText(number(at), to.x(at + 0.5), MARGIN.top + to.height + 12);
  }
  context.textAlign = "left";
  context.rect(MARGIN.left, MARGIN.top, to.width, to.height);
  context.clip();
  return context;
}

function line(context, name, ...[x, y, toX, toY]) {
  context.strokeStyle = colour(name);
  context.setLineDash([4, 3]);
  context.beginPath();
  context.moveTo(x, y);
  context.lineTo(toX, toY);
  context.stroke();
  context.setLineDash([]);
}

/** The step with the most live bytes under a column of pixels, so that no peak is lost between two. */
function busiest(to, x) {
  let best = Math.floor(to.step(x));
  for (let at = best + 1; at < to.step(x + 1) - 0.5; at++) if (space.live[at] > space.live[best]) best = at;
  return best;
}

const liveScales = () => scales(byId("live"), [0, Math.max(space.live[space.peak], 1) * 1.08]);
const mapScales = () => scales(byId("map"), view.bytes);

function drawLive() {
  const to = liveScales(), context = begin(byId("live"), to);
  context.fillStyle = colour("accent");
  for (let x = MARGIN.left; x < MARGIN.left + to.width; x++) {
    const y = to.y(space.live[busiest(to, x)] ?? 0);
    context.fillRect(x, y, 1, to.y(0) - y);
  }
  line(context, "ink", to.x(step + 0.5), 0, to.x(step + 0.5), to.y(0));
}

/** At least a pixel each way, and cut to near the canvas, where a deep zoom cannot lose precision. */
function rectangle(to, { lower, upper, offset, bytes }) {
  const x = Math.max(to.x(lower), 0), y = Math.max(to.y(offset + bytes), -9);
  const right = Math.min(to.x(upper), to.width + 200), bottom = Math.min(to.y(offset), to.height + 99);
  return right < x || bottom < y ? null : [x, y, Math.max(right - x, 1), Math.max(bottom - y, 1)];
}

function drawMap() {
  const to = mapScales(), context = begin(byId("map"), to), marked = [];
  const isDimmed = found.size || data.clashes.length || data.faults.length;
  context.strokeStyle = colour("paper");
  for (const tensor of space.tensors) {
    const box = rectangle(to, tensor);
    if (!box) continue;
    if (tensor.faults.length || found.has(tensor) || tensor === chosen) marked.push([tensor, box]);
    context.globalAlpha = isDimmed ? 0.35 : 1;
    context.fillStyle = fills.get(tensor.op);
    context.fillRect(...box);
    context.globalAlpha = 1;
    if (box[2] > 4 && box[3] > 4) context.strokeRect(...box);
    if (box[2] > 48 && box[3] > 15) label(context, tensor.name, box, isDimmed);
  }
  drawMarks(context, to, marked);
  if (space.bytes < space.top) line(context, "bad", 0, to.y(space.bytes), to.width + MARGIN.left, to.y(space.bytes));
  line(context, "ink", to.x(step + 0.5), 0, to.x(step + 0.5), to.y(to.low));
}

function label(context, name, [x, y, width, height], isDimmed) {
  const left = Math.max(x, MARGIN.left) + 4, room = Math.floor((x + width - left) / 6.4);
  context.fillStyle = isDimmed ? colour("ink") : "#10141b";
  const text = name.length > room ? `…${name.slice(1 - room)}` : name;
  if (room > 3) context.fillText(text, left, y + height / 2, x + width - left - 2);
}

function drawMarks(context, to, marked) {
  const [bad, amber, ink] = ["bad", "found", "ink"].map(colour);
  context.globalAlpha = 0.45;
  context.fillStyle = bad;
  for (const [earlier, later, start, end] of data.clashes) {
    const [one, other] = [named.get(earlier), named.get(later)];
    if (one?.space !== space || !other) continue;
    const steps = [Math.max(one.lower, other.lower), Math.min(one.upper, other.upper)].sort((a, b) => a - b);
    const box = rectangle(to, { lower: steps[0], upper: steps[1], offset: start, bytes: end - start });
    if (box) context.fillRect(...box);
  }
  context.globalAlpha = 1;
  context.lineWidth = 2;
  for (const [tensor, box] of marked) {
    context.strokeStyle = tensor === chosen ? ink : found.has(tensor) ? amber : bad;
    context.strokeRect(...box);
  }
  context.lineWidth = 1;
}

function draw() {
  const [first, last] = view.steps, [low, high] = view.bytes;
  byId("range").textContent =
    `steps ${number(Math.floor(first))} to ${number(Math.ceil(last) - 1)}, ${size(low)} to ${size(high)}`;
  if (isDrawPending) return;
  isDrawPending = true;
  requestAnimationFrame(() => {
    isDrawPending = false;
    drawLive();
    drawMap();
  });
}

// --- Text ---

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

const stepsOf = (tensor) => `${number(tensor.lower)} to ${number(tensor.upper - 1)}`;
const largestFirst = (tensors) => tensors.sort((a, b) => b.bytes - a.bytes);
const liveAt = (at) => largestFirst(space.holdings.filter((each) => each.lower <= at && at < each.upper));
const sumOfBytes = (entries) => entries.reduce((sum, each) => sum + each.bytes, 0);

function tableRow(heading, [type, op], numbers) {
  const row = element("tr", "");
  row.append(element("td", ""), element("td", type, "name"), element("td", op));
  row.firstChild.append(heading);
  row.append(...numbers.map((text) => element("td", text, "number")));
  return row;
}

/** Each entry has a tensor and its bytes. Each total is a heading and its bytes. */
function list(title, entries, totals) {
  const cut = entries.length > MOST_LISTED ? `; the largest ${MOST_LISTED}` : "";
  byId("listing-title").textContent = `${title}: ${number(entries.length)}${cut}`;
  byId("listing").replaceChildren(...entries.slice(0, MOST_LISTED).map(({ tensor, bytes }) => {
    const button = element("button", tensor.name, "link name");
    button.dataset.tensor = tensor.name;
    return tableRow(button, [tensor.type, tensor.op], [number(bytes), number(tensor.offset), stepsOf(tensor)]);
  }));
  byId("totals").replaceChildren(...totals.map(([text, bytes]) => tableRow(text, ["", ""], [number(bytes), "", ""])));
}

function listLive() {
  const holdings = liveAt(step), total = space.live[step];
  const rest = [
    ["Smaller tensors", sumOfBytes(holdings.slice(MOST_LISTED))],
    ["Padding and reserved", total - sumOfBytes(holdings)],
  ];
  const when = step === space.peak ? "the peak" : `step ${number(step)}`;
  list(`Tensors live at ${when}`, holdings, [...rest.filter(([, bytes]) => bytes), ["Total", total]]);
}

function update() {
  const text = byId("search").value.trim().toLowerCase();
  found = new Set(text ? spaces.flatMap((each) => each.tensors).filter((each) => each.searched.includes(text)) : []);
  if (text) list("Tensors found", largestFirst([...found]).map((tensor) => ({ tensor, bytes: tensor.bytes })), []);
  else listLive();
  draw();
}

function tip(event, lines) {
  const box = byId("tip");
  box.hidden = !lines;
  if (!lines) return;
  box.replaceChildren(...lines.filter(Boolean).map((text) => element("div", text)));
  box.style.left = "0";
  box.style.left = `${Math.max(Math.min(event.clientX + 14, innerWidth - box.offsetWidth - 20), 0)}px`;
  const below = event.clientY + 14;
  box.style.top = `${below + box.offsetHeight > innerHeight ? event.clientY - box.offsetHeight - 8 : below}px`;
}

const some = (texts, most) => [...texts.slice(0, most), texts.length > most && `and ${number(texts.length - most)} more`];

function details(tensor) {
  return [
    tensor.name,
    [tensor.type, tensor.op && `from ${tensor.op}`].filter(Boolean).join(" "),
    `${number(tensor.bytes)} bytes at offset ${number(tensor.offset)}`,
    `steps ${stepsOf(tensor)}, until ${data.steps[tensor.upper - 1]}`,
    ...some(tensor.aliases.map((alias) => `also ${alias}`), 4),
    ...some(tensor.faults, 4),
  ];
}

// --- Moving about ---

function within([low, high], most) {
  const length = Math.min(Math.max(high - low, 1), most), start = Math.max(Math.min(low, most - length), 0);
  return [start, start + length];
}

function show(steps, bytes) {
  view = { steps: within(steps, data.steps.length), bytes: within(bytes, space.top) };
  draw();
}

const showAll = () => show([Math.max(space.live.findIndex(Boolean), 0), data.steps.length], [0, space.top]);
const scaled = ([low, high], by, at = (low + high) / 2) => [at - (at - low) * by, at + (high - at) * by];
const zoom = (by) => show(scaled(view.steps, by), scaled(view.bytes, by));

function open(next) {
  space = next;
  step = space.peak;
  byId("space").selectedIndex = spaces.indexOf(space);
  const peak = data.has_order ? "The peak of this order" : "The peak";
  byId("peak").textContent =
    `${peak} is ${number(space.live[step])} bytes at step ${number(step)}, ${data.steps[step]}.`;
  showAll();
  update();
}

function goTo(tensor) {
  if (tensor.space !== space) open(tensor.space);
  chosen = tensor;
  show(scaled([tensor.lower - 4, tensor.upper + 4], 2), scaled([tensor.offset, tensor.offset + tensor.bytes + 1], 8));
  byId("map").scrollIntoView({ block: "nearest" });
}

/** The smallest one, so that a thin tensor can be reached beside a thick one. */
function tensorAt(event) {
  const to = mapScales(), { offsetX: x, offsetY: y } = event;
  const under = (slack) => space.tensors.filter((each) =>
    to.x(each.lower) - slack <= x && x < to.x(each.upper) + slack &&
    to.y(each.offset + each.bytes) - slack <= y && y < to.y(each.offset) + slack);
  return x < MARGIN.left ? undefined : largestFirst(under(0)).at(-1) ?? largestFirst(under(2)).at(-1);
}

byId("space").append(...spaces.map((each) => element("option", each.name)));
// These are listeners, since an `on...` handler that happens to return false cancels the key or the click.
byId("space").addEventListener("change", (event) => open(spaces[event.target.selectedIndex]));
byId("search").addEventListener("input", () => {
  showAll();
  update();
});
byId("search").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && found.size) goTo(largestFirst([...found])[0]);
});
byId("zoom-in").addEventListener("click", () => zoom(0.5));
byId("zoom-out").addEventListener("click", () => zoom(2));
byId("reset").addEventListener("click", showAll);
byId("map").addEventListener("dblclick", showAll);
document.addEventListener("click", ({ target }) => {
  if (named.has(target.dataset.tensor)) goTo(named.get(target.dataset.tensor));
});
addEventListener("resize", draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);

const moved = ([low, high], share) => [low + (high - low) * share, high + (high - low) * share];
const MAP_KEYS = new Map([
  ["ArrowLeft", () => show(moved(view.steps, -0.2), view.bytes)],
  ["ArrowRight", () => show(moved(view.steps, 0.2), view.bytes)],
  ["ArrowDown", () => show(view.steps, moved(view.bytes, -0.2))],
  ["ArrowUp", () => show(view.steps, moved(view.bytes, 0.2))],
  ["+", () => zoom(0.5)],
  ["-", () => zoom(2)],
]);
byId("map").addEventListener("keydown", (event) => {
  if (!MAP_KEYS.has(event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  MAP_KEYS.get(event.key)();
});
byId("map").addEventListener("wheel", (event) => {
  // Until it is clicked, the map lets the page scroll past it.
  if (document.activeElement !== byId("map") && !event.ctrlKey) return;
  event.preventDefault();
  const to = mapScales(), by = 1.3 ** Math.sign(event.deltaY || event.deltaX);
  show(
    scaled(view.steps, event.altKey ? 1 : by, to.step(event.offsetX)),
    scaled(view.bytes, event.shiftKey ? 1 : by, to.bytes(event.offsetY)),
  );
}, { passive: false });
byId("map").addEventListener("pointermove", (event) => {
  const tensor = !event.buttons && tensorAt(event), to = mapScales();
  tip(event, tensor && details(tensor));
  if (event.buttons) {
    const steps = to.step(0) - to.step(event.movementX), bytes = to.bytes(0) - to.bytes(event.movementY);
    show(view.steps.map((at) => at + steps), view.bytes.map((at) => at + bytes));
  }
});
byId("live").addEventListener("pointermove", (event) => {
  const at = busiest(liveScales(), event.offsetX);
  const holders = liveAt(at).map((each) => `${size(each.bytes)}  ${each.tensor.name}`);
  tip(event, at in space.live && [`${number(space.live[at])} bytes at step ${number(at)}`, data.steps[at], ...some(holders, 4)]);
});
byId("live").addEventListener("click", (event) => {
  step = Math.max(Math.min(busiest(liveScales(), event.offsetX), space.live.length - 1), 0);
  byId("search").value = "";
  update();
});
for (const id of ["map", "live"]) byId(id).addEventListener("pointerleave", (event) => tip(event, null));

open(named.get(data.clashes[0]?.[0])?.space ?? spaces[0]);
