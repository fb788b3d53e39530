// Puts sizes, steps and values into words.

const number = (value) => value.toLocaleString("en");

function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  return `${+(bytes / 1024 ** power).toPrecision(4)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

const inBytes = (bytes) => (bytes < 1024 ? `${number(bytes)} bytes` : `${number(bytes)} bytes (${size(bytes)})`);

/** Cuts the middle out of a very long name. Only the heading of the details has it in full. */
const short = (name) => (name.length > 80 ? `${name.slice(0, 48)}…${name.slice(-24)}` : name);

/** A list of buffers has `times` of its own. Its steps are the spans between them, and are never shown. */
const stepText = (at) => (data.times ? `time ${data.times[at]}` : `step ${number(at)}, ${short(data.steps[at])}`);

function spanText(lower, upper) {
  if (data.times) return `time ${data.times[lower]} to ${data.times[upper]}`;
  return upper - lower === 1 ? `step ${number(lower)}` : `steps ${number(lower)} to ${number(upper - 1)}`;
}

function firstFew(texts, most) {
  return texts.length > most ? [...texts.slice(0, most), `and ${number(texts.length - most)} more`] : texts;
}

const typeText = (value) => [value.type, value.op && `from ${value.op}`].filter(Boolean).join(" ");

/** Says where a value lies that has no rectangle of its own. */
function placeText(value) {
  const texts = [];
  if (value.bases.length) texts.push(`A view of ${firstFew(value.bases.map(short), 3).join(" or ")}.`);
  if (!value.tensor) texts.push(`Outside the arena: ${value.outside}.`);
  return texts.join(" ");
}

/** The lines that describe a value, without its name and its faults. */
function detailLines(value) {
  const lines = [typeText(value), placeText(value)], { tensor } = value;
  const bytes = value.bytes === null ? "Of unknown size" : inBytes(value.bytes);
  if (!tensor) return [...lines, bytes];
  if (tensor === value) lines.push(`${bytes} at offset ${number(tensor.offset)}`);
  else lines.push(`${bytes}; its base is at offset ${number(tensor.offset)}`);
  const lifetime = `In use ${data.times ? "from" : "at"} ${spanText(tensor.lower, tensor.upper)}`;
  lines.push(data.times ? lifetime : `${lifetime}, until ${short(data.steps[tensor.upper - 1])}`);
  if (value.views.length) lines.push(`Its views: ${firstFew(value.views.map(short), 2).join(", ")}`);
  return lines;
}
