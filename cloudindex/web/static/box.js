// A box over the query picture, by pointer or keyboard: [left, top, right, bottom], as shares.

const STEP = 0.05;
const ARROWS = { ArrowLeft: [-STEP, 0], ArrowRight: [STEP, 0], ArrowUp: [0, -STEP], ArrowDown: [0, STEP] };
const clamp = (value, low = 0, high = 1) => Math.min(Math.max(value, low), high);

export function showBox(element, box) {
  element.hidden = !box;
  if (box) element.style.inset = [box[1], 1 - box[2], 1 - box[3], box[0]].map((edge) => `${100 * edge}%`).join(" ");
}

// Calls `chosen` with each finished box, or null. Returns a function that sets the box shown.
export function editBox(frame, element, chosen) {
  let box = null, start = null, before = null;
  const set = (value) => showBox(element, (box = value));
  const point = (event) => {
    const { left, top, width, height } = frame.getBoundingClientRect();
    return [clamp((event.clientX - left) / width), clamp((event.clientY - top) / height)];
  };

  frame.onpointerdown = (event) => {
    [start, before] = [point(event), box];
    frame.setPointerCapture(event.pointerId);
  };
  frame.onpointermove = (event) => {
    if (!start) return;
    const [x, y] = point(event);
    set([Math.min(x, start[0]), Math.min(y, start[1]), Math.max(x, start[0]), Math.max(y, start[1])]);
  };
  frame.onpointerup = frame.onpointercancel = () => {
    start = null;
    if (box !== before && box[2] - box[0] > 0.02 && box[3] - box[1] > 0.02) chosen(box);
    else set(before);
  };
  frame.onkeydown = (event) => {
    if (event.key === "Enter" || event.key === "Escape") return chosen(event.key === "Enter" ? box : null);
    if (!(event.key in ARROWS)) return;
    event.preventDefault();
    const [left, top, right, bottom] = box ?? [0.25, 0.25, 0.75, 0.75];
    const [dx, dy] = ARROWS[event.key];
    if (event.shiftKey) return set([left, top, clamp(right + dx, left + STEP), clamp(bottom + dy, top + STEP)]);
    const x = clamp(dx, -left, 1 - right), y = clamp(dy, -top, 1 - bottom);
    set([left + x, top + y, right + x, bottom + y]);
  };
  return set;
}
