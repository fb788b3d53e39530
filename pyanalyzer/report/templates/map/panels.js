// Fills in the list, the details, the legend and the tooltip. Text from the model only ever goes into text nodes.

const MOST_LISTED = 100;

/** Makes an element with a text, whose lines may break after each slash of a long name. */
function element(tag, text = "", className = "") {
  const made = Object.assign(document.createElement(tag), { className });
  const [first, ...rest] = text.split(/(?<=.\/)/);
  made.append(first, ...rest.flatMap((piece) => [document.createElement("wbr"), piece]));
  return made;
}

const lineElements = (texts, className) => texts.filter(Boolean).map((text) => element("div", text, className));

function tableRow(headings, bytes) {
  const row = element("tr"), cell = element("td");
  cell.append(...headings);
  row.append(cell, element("td", bytes === null ? "unknown" : number(bytes), "number"));
  return row;
}

/** Each entry has a value and its bytes. Each total is a heading and its bytes. */
function list(title, entries, totals) {
  const cut = entries.length > MOST_LISTED ? `; ${MOST_LISTED} are listed` : "";
  byId("listing-title").textContent = `${title}: ${number(entries.length)}${cut}`;
  byId("listing").replaceChildren(...entries.slice(0, MOST_LISTED).map(({ value, bytes }, position) => {
    const button = element("button", short(value.name), "link name");
    button.dataset.tensor = value.name;
    // The list is one stop for the Tab key, and the arrow keys move within it.
    button.tabIndex = position === 0 ? 0 : -1;
    return tableRow([button, ...lineElements([typeText(value)], "quiet"), ...lineElements([placeText(value)])], bytes);
  }));
  byId("totals").replaceChildren(...totals.map(([text, bytes]) => tableRow([text], bytes)));
  byId("listing").closest(".scrolling").scrollTop = 0;
}

function listLive() {
  const holdings = liveAt(step), total = space.live[step];
  const rest = [
    ["Smaller tensors", sumOfBytes(holdings.slice(MOST_LISTED))],
    ["Padding and reserved", total - sumOfBytes(holdings)],
  ];
  let when = data.times ? stepText(step) : spanText(step, step + 1);
  if (step === space.peak) when = "the peak";
  list(`Tensors live at ${when}`, holdings, [...rest.filter(([, bytes]) => bytes), ["Total", total]]);
}

const listFound = () => list("Found", found.map((value) => ({ value, bytes: value.bytes })), []);

function showStep() {
  const text = `${inBytes(space.live[step])} at ${stepText(step)}`;
  byId("step").textContent = text;
  byId("live").setAttribute("aria-valuemax", space.live.length - 1);
  byId("live").setAttribute("aria-valuenow", step);
  byId("live").setAttribute("aria-valuetext", text);
}

function showRange() {
  const [first, last] = view.steps, [low, high] = view.bytes;
  const steps = spanText(Math.floor(first), Math.min(Math.ceil(last), space.live.length));
  byId("range").textContent = `${steps}, ${size(low)} to ${size(high)}`;
}

function description(value) {
  const faults = firstFew(value.faults.map((fault) => `It ${fault}.`), 4);
  return [element("div", value.name, "name"), ...lineElements(detailLines(value)), ...lineElements(faults, "bad")];
}

function showDetails() {
  const hint = element("div", "Click or tap a tensor to see its type, offset and lifetime.", "quiet");
  byId("details").replaceChildren(...(chosen ? description(chosen) : [hint]));
  for (const button of byId("listing").querySelectorAll("button")) {
    const row = button.closest("tr"), isChosen = button.dataset.tensor === chosen?.name;
    row.classList.toggle("chosen", isChosen);
    if (isChosen) scrollListTo(row);
  }
}

/** Unlike `scrollIntoView`, this moves only the list, so the map stays in the window. */
function scrollListTo(row) {
  const box = row.closest(".scrolling"), { top, bottom } = row.getBoundingClientRect();
  const shown = box.getBoundingClientRect(), headingHeight = row.closest("table").tHead.offsetHeight;
  const isHidden = top < shown.top + headingHeight || bottom > shown.bottom - byId("totals").offsetHeight;
  if (isHidden) box.scrollTop += top - shown.top - headingHeight;
}

function legendItem(text, style) {
  const item = element("li", text), swatch = element("span", "", "swatch");
  Object.assign(swatch.style, style);
  item.prepend(swatch);
  return item;
}

function showLegend() {
  const outline = (name) => ({ border: `2px solid var(--${name})` });
  const dashes = (name) => ({ height: 0, borderTop: `2px dashed var(--${name})` });
  const operators = new Set(space.tensors.map((each) => each.op)), items = [];
  if (clashes.length) items.push(legendItem("Bytes that clash", { background: "var(--clash)" }));
  if (clashes.length || data.faults.length) items.push(legendItem("Has a clash or a fault", outline("bad")));
  for (const limit of space.limits) {
    const text = `${limit.name}: ${inBytes(limit.bytes)}${limit.isDrawn ? "" : ", far above the map"}`;
    items.push(legendItem(text, dashes(limitColour(limit))));
  }
  for (const [op, background] of fills) {
    if (operators.has(op)) items.push(legendItem(op || (data.times ? "Buffer" : "No operator"), { background }));
  }
  if ([...operators].some((op) => !fills.has(op))) items.push(legendItem("Other operators", { background: OTHER_FILL }));
  items.push(legendItem("Found", outline("found")), legendItem("Chosen", outline("ink")));
  items.push(legendItem(data.times ? "Chosen time" : "Chosen step", { width: 0, borderLeft: "1px dashed var(--ink)" }));
  byId("legend").replaceChildren(...items);
}

/** Shows elements beside the mouse, or hides the tooltip if there are none. */
function tip(event, elements) {
  const box = byId("tip");
  box.hidden = !elements.length;
  box.replaceChildren(...elements);
  box.style.left = "0";
  box.style.left = `${clamp(event.clientX + 14, 0, innerWidth - box.offsetWidth - 20)}px`;
  const below = event.clientY + 14;
  box.style.top = `${below + box.offsetHeight > innerHeight ? event.clientY - box.offsetHeight - 8 : below}px`;
}
