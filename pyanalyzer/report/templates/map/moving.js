// Changes what the reader is looking at: the memory, the part of it in view, the step and the chosen value.

function within([low, high], most) {
  const length = clamp(high - low, 1, most), start = clamp(low, 0, most - length);
  return [start, start + length];
}

function show(steps, bytes) {
  view = { steps: within(steps, space.live.length), bytes: within(bytes, space.top) };
  // While all offsets are in view, a finger on the map scrolls the page.
  byId("map").classList.toggle("zoomed", view.bytes[1] - view.bytes[0] < space.top);
  showRange();
  draw();
}

const showAll = () => show([Math.max(space.live.findIndex(Boolean), 0), space.live.length], [0, space.top]);
const scaled = ([low, high], by, at = (low + high) / 2) => [at - (at - low) * by, at + (high - at) * by];
const moved = ([low, high], share) => [low + (high - low) * share, high + (high - low) * share];

/** Keeps a range as it is if it shows some of `start` to `end`, and otherwise centres it on that. */
function including([low, high], start, end) {
  if (start < high && low < end) return [low, high];
  return [(start + end - (high - low)) / 2, (start + end + (high - low)) / 2];
}

/** Zooms about the chosen step and the chosen tensor, so that they stay in view. */
function zoom(stepsBy, bytesBy = stepsBy) {
  const tensor = chosen?.tensor?.space === space ? chosen.tensor : null;
  const about = (range, by, at) => scaled(range, by, range[0] <= at && at <= range[1] ? at : undefined);
  const middle = tensor ? tensor.offset + tensor.bytes / 2 : undefined;
  show(about(view.steps, stepsBy, step + 0.5), about(view.bytes, bytesBy, middle));
}

const searchText = () => byId("search").value.trim();

function update() {
  if (searchText()) listFound();
  else listLive();
  showStep();
  showDetails();
  draw();
}

function openSpace(next) {
  space = next;
  step = space.peak;
  byId("space").selectedIndex = spaces.indexOf(space);
  const peak = data.times ? "The peak" : "The peak of this order";
  byId("peak").textContent = `${peak} is ${inBytes(space.live[step])} at ${stepText(step)}.`;
  showLegend();
  showAll();
  update();
}

function search() {
  found = searchText() ? valuesCalled(searchText()) : [];
  chosen = null;
  showAll();
  update();
}

/** Lists the tensors that are live at a step, in place of those that a search found. */
function goToStep(at) {
  step = clamp(at, 0, space.live.length - 1);
  byId("search").value = "";
  found = [];
  show(including(view.steps, step, step + 1), view.bytes);
  update();
}

/** Shows the details of a value, or with null of none. The chosen step moves into its lifetime. */
function choose(value) {
  chosen = value;
  const tensor = value?.tensor;
  if (tensor && tensor.space !== space) openSpace(tensor.space);
  if (tensor && !isLive(tensor, step)) {
    step = tensor.lower;
    if (!searchText()) listLive();
    showStep();
  }
  showDetails();
  draw();
  if (value) byId("details").scrollIntoView({ block: "nearest" });
}

/** Chooses a value and zooms to it. */
function goTo(value) {
  const { tensor } = value;
  if (tensor) byId("map").scrollIntoView({ block: "nearest" });
  choose(value);
  if (!tensor) return;
  show(scaled([tensor.lower - 2, tensor.upper + 2], 2), scaled([tensor.offset, tensor.offset + tensor.bytes + 1], 6));
}

/** Chooses the tensor that comes `by` places after the chosen one. With none chosen, it starts at the chosen step. */
function chooseAmong(tensors, by) {
  const position = tensors.indexOf(chosen?.tensor);
  const next = position < 0 ? liveAt(step)[0]?.value ?? tensors[0] : tensors[position + by];
  if (!next) return;
  choose(next);
  show(including(view.steps, next.lower, next.upper), including(view.bytes, next.offset, next.offset + next.bytes));
}

const chooseInTime = (by) => chooseAmong(space.tensors, by);

function chooseByOffset(by) {
  chooseAmong(space.tensors.filter((each) => isLive(each, step)).sort((a, b) => a.offset - b.offset), by);
}
