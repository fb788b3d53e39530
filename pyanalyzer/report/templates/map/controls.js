// Connects the keyboard, the mouse and touch to the map, and opens it.

const MOST_CLICK_PIXELS = 5;
// These are listeners, since an `on...` handler that happens to return false cancels the key or the click.
const on = (id, type, listener, options) => byId(id).addEventListener(type, listener, options);

/** Runs an action for each key that has one. The browser keeps its own shortcuts. */
function onKeys(id, actions) {
  on(id, "keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    const action = (event.shiftKey && actions[`Shift+${event.key}`]) || actions[event.key];
    if (!action) return;
    event.preventDefault();
    action(event);
  });
}

// --- The search and the list ---

function goToFound(by) {
  if (!found.length) return;
  const position = found.indexOf(chosen);
  goTo(position < 0 ? found[0] : found.at((position + by) % found.length));
}

const focusRow = (row) => row?.querySelector("button").focus();

on("search", "input", () => {
  search();
  byId("finder").scrollIntoView({ block: "nearest" });
});
onKeys("search", {
  Enter: () => goToFound(1),
  "Shift+Enter": () => goToFound(-1),
  ArrowDown: () => focusRow(byId("listing").firstElementChild),
});
onKeys("listing", {
  ArrowDown: ({ target }) => focusRow(target.closest("tr").nextElementSibling),
  ArrowUp: ({ target }) => {
    const above = target.closest("tr").previousElementSibling;
    if (above) focusRow(above);
    else byId("search").focus();
  },
});
document.addEventListener("click", ({ target }) => {
  if (named.has(target.dataset.tensor)) goTo(named.get(target.dataset.tensor));
});
// Some faults are about the whole memory, so there is no tensor to go to.
for (const button of document.querySelectorAll("[data-tensor]")) button.disabled = !named.has(button.dataset.tensor);

// --- The buttons ---

byId("space").append(...spaces.map((each) => element("option", each.name)));
on("space", "change", (event) => {
  chosen = null;
  openSpace(spaces[event.target.selectedIndex]);
});
on("zoom-in", "click", () => zoom(0.5));
on("zoom-out", "click", () => zoom(2));
on("reset", "click", showAll);
on("to-peak", "click", () => goToStep(space.peak));

// --- The live bytes ---

const zoomKeys = (zoomBy) => ({ "+": () => zoomBy(0.5), "=": () => zoomBy(0.5), "-": () => zoomBy(2), 0: showAll });
const tenthOfView = () => Math.ceil((view.steps[1] - view.steps[0]) / 10);

onKeys("live", {
  ...zoomKeys((by) => zoom(by, 1)),
  ArrowLeft: () => goToStep(step - 1),
  ArrowRight: () => goToStep(step + 1),
  PageDown: () => goToStep(step - tenthOfView()),
  PageUp: () => goToStep(step + tenthOfView()),
  Home: () => goToStep(0),
  End: () => goToStep(Infinity),
  p: () => goToStep(space.peak),
});
on("live", "click", (event) => goToStep(busiest(liveScales(), event.offsetX)));
on("live", "pointermove", (event) => {
  const at = busiest(liveScales(), event.offsetX);
  if (event.pointerType === "touch" || !(at in space.live)) return tip(event, []);
  const holders = liveAt(at).map((each) => `${size(each.bytes)}  ${short(each.value.name)}`);
  tip(event, lineElements([`${inBytes(space.live[at])} at ${stepText(at)}`, ...firstFew(holders, 4)]));
});

// --- The offsets ---

/** The tensor that is drawn on top at the pointer, or else the smallest one within `slack` pixels of it. */
function tensorAt({ offsetX: x, offsetY: y }, slack) {
  const to = mapScales();
  if (x < MARGIN.left) return null;
  const near = (pixels) => space.tensors.filter((each) =>
    to.x(each.lower) - pixels <= x && x < to.x(each.upper) + pixels &&
    to.y(each.offset + each.bytes) - pixels <= y && y < to.y(each.offset) + pixels);
  return near(0).at(-1) ?? largestFirst(near(slack)).at(-1) ?? null;
}

onKeys("map", {
  ...zoomKeys(zoom),
  ArrowLeft: () => chooseInTime(-1),
  ArrowRight: () => chooseInTime(1),
  ArrowDown: () => chooseByOffset(-1),
  ArrowUp: () => chooseByOffset(1),
  "Shift+ArrowLeft": () => show(moved(view.steps, -0.2), view.bytes),
  "Shift+ArrowRight": () => show(moved(view.steps, 0.2), view.bytes),
  "Shift+ArrowDown": () => show(view.steps, moved(view.bytes, -0.2)),
  "Shift+ArrowUp": () => show(view.steps, moved(view.bytes, 0.2)),
  Enter: () => chosen && goTo(chosen),
  Escape: () => choose(null),
});
on("map", "wheel", (event) => {
  // Until it is clicked, the map lets the page scroll past it.
  if (document.activeElement !== byId("map") && !event.ctrlKey) return;
  event.preventDefault();
  const to = mapScales(), by = 1.3 ** Math.sign(event.deltaY || event.deltaX);
  show(
    scaled(view.steps, event.altKey ? 1 : by, to.step(event.offsetX)),
    scaled(view.bytes, event.shiftKey ? 1 : by, to.bytes(event.offsetY)),
  );
}, { passive: false });

/** Where the pointer last went down on the map, with the view at that time. */
let press = null;

function drag(event) {
  const across = event.clientX - press.x, down = event.clientY - press.y, to = mapScales();
  press.isDrag ||= Math.hypot(across, down) > MOST_CLICK_PIXELS;
  if (press.isDrag) show(moved(press.view.steps, -across / to.width), moved(press.view.bytes, down / to.height));
}

on("map", "pointerdown", (event) => {
  press = { x: event.clientX, y: event.clientY, view, isDrag: false, slack: event.pointerType === "touch" ? 12 : 3 };
  byId("map").setPointerCapture(event.pointerId);
});
on("map", "pointermove", (event) => {
  const isPressed = byId("map").hasPointerCapture(event.pointerId);
  if (isPressed) drag(event);
  const tensor = isPressed ? null : tensorAt(event, 3);
  tip(event, tensor ? description(tensor) : []);
});
on("map", "click", (event) => {
  if (press && !press.isDrag) choose(tensorAt(event, press.slack));
});
on("map", "dblclick", showAll);
for (const id of ["map", "live"]) on(id, "pointerleave", (event) => tip(event, []));

addEventListener("resize", draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
openSpace(clashes[0]?.space ?? spaces[0]);
