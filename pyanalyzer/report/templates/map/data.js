// Unpacks the data of the map, and holds what the reader is looking at. The files of this folder form one script.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const largest = (values) => values.reduce((a, b) => Math.max(a, b), 0);
const clamp = (value, low, high) => Math.max(Math.min(value, high), low);
const isLive = (piece, at) => piece.lower <= at && at < piece.upper;
const largestFirst = (pieces) => pieces.sort((a, b) => b.bytes - a.bytes);

/** Notes the step from which each tensor is hidden by the next one at its offset, such as an output written in place. */
function noteCovering(tensorsInOrder) {
  const latestAt = new Map();
  for (const tensor of tensorsInOrder) {
    const before = latestAt.get(tensor.offset);
    if (before && before.lower < tensor.lower) before.coveredFrom = Math.min(before.upper, tensor.lower);
    tensor.coveredFrom = tensor.upper;
    latestAt.set(tensor.offset, tensor);
  }
}

function unpackSpace(packed) {
  const tensors = packed.tensors.map(([name, type, op, offset, bytes, lower, upper]) => (
    { name, type, op, offset, bytes, lower, upper, bases: [], views: [], faults: [] }
  ));
  // Bytes that tensors share are in one holding only, so the holdings at a step can be added up.
  const holdings = packed.holdings.map(([at, bytes, lower, upper]) => ({ value: tensors[at], bytes, lower, upper }));
  tensors.sort((a, b) => a.lower - b.lower || a.offset - b.offset);
  noteCovering(tensors);
  // A limit far above the tensors would squash them, so only the legend states it.
  const limits = packed.limits.map(([name, bytes]) => ({ name, bytes, isDrawn: bytes <= 2 * packed.used }));
  const top = Math.max(packed.used, 1, ...limits.filter((each) => each.isDrawn).map((each) => each.bytes));
  const space = { ...packed, tensors, holdings, limits, top, peak: packed.live.indexOf(largest(packed.live)) };
  for (const tensor of tensors) Object.assign(tensor, { space, tensor });
  return space;
}

const spaces = data.spaces.map(unpackSpace);

/** Every value by name. Its `tensor` is the rectangle that it lies in: its own, its base's, or none. */
const named = new Map(spaces.flatMap((each) => each.tensors).map((tensor) => [tensor.name, tensor]));
for (const [name, type, op, bytes, bases, outside] of data.others) {
  const drawnBases = bases.map((base) => named.get(base)).filter((base) => base?.space);
  named.set(name, { name, type, op, bytes, bases, outside, tensor: drawnBases[0], views: [], faults: [] });
  for (const base of drawnBases) base.views.push(name);
}

function addFault(name, text) {
  const value = named.get(name);
  if (!value) return;
  value.faults.push(text);
  if (value.tensor && value.tensor !== value) value.tensor.faults.push(`has a view, ${name}, that ${text}`);
}
for (const [name, fault] of data.faults) addFault(name, fault);
for (const [earlier, later] of data.clashes) {
  addFault(earlier, `is overwritten by ${later}`);
  addFault(later, `overwrites ${earlier}`);
}

/** The contested bytes of each clash, over the steps at which both tensors are in use. */
const clashes = data.clashes.flatMap(([earlier, later, start, end]) => {
  const one = named.get(earlier)?.tensor, other = named.get(later)?.tensor;
  if (!one || !other) return [];
  let lower = Math.max(one.lower, other.lower), upper = Math.min(one.upper, other.upper);
  // Lifetimes on different streams may only touch, or stand apart. Then it reaches one step into each of them.
  if (upper <= lower) [lower, upper] = [upper - 1, lower + 1];
  return [{ space: one.space, lower, upper, offset: start, bytes: end - start }];
});

/** The values whose names contain `text`: the exact name first, then those that start with it, then the largest. */
function valuesCalled(text) {
  const lowerCase = text.toLowerCase();
  const tests = [
    (name) => name === text,
    (name) => name.toLowerCase() === lowerCase,
    (name) => name.toLowerCase().startsWith(lowerCase),
    (name) => name.toLowerCase().includes(lowerCase),
  ];
  const ranks = tests.map(() => []);
  for (const value of named.values()) ranks[tests.findIndex((test) => test(value.name))]?.push(value);
  return ranks.flatMap(largestFirst);
}

/** The memory that is drawn, and the ranges of its `steps` and `bytes` that are in view. */
let space, view;
/** The step whose tensors are listed, the values that the search found, and the value whose details are shown. */
let step, found = [], chosen = null;

const liveAt = (at) => largestFirst(space.holdings.filter((each) => isLive(each, at)));
const sumOfBytes = (pieces) => pieces.reduce((sum, each) => sum + each.bytes, 0);
