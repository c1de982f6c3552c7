// Grids of pictures. Names and metadata only ever go in as text.

import { showBox } from "./box.js";

const template = document.getElementById("card").content.firstElementChild;

// `actions` has search(image), mark(image, right), choose(image, chosen), isRight(image), isChosen(image).
export function grid(images, actions) {
  const element = document.createElement("div");
  element.className = "grid";
  element.append(...images.map((image) => card(image, actions)));
  return element;
}

function card(image, actions) {
  const element = template.cloneNode(true);
  const part = (selector) => element.querySelector(selector);
  const [width, height] = image.size ?? [1, 1];
  const details = Object.entries(image.metadata).map(([name, value]) => `${name}: ${JSON.stringify(value)}`);
  element.dataset.key = image.key;
  element.title = [image.path, ...details].join("\n");
  part(".id").textContent = image.id;
  part(".note").textContent = image.note ?? image.score?.toFixed(3) ?? (image.size ? `${width}×${height}` : "");

  const picture = part(".picture");
  picture.ariaLabel = `Search with ${image.id}`;
  picture.style.setProperty("--aspect", width / height);
  picture.onclick = () => actions.search(image);
  if (image.missing) part(".note").textContent = "file is missing";
  part("img").onerror = () => picture.replaceChildren(image.missing ? "Original is missing" : "No picture to show");
  part("img").src = `api/picture/${image.key}`;
  const box = image.box?.map((edge, at) => edge / (at % 2 ? height : width));
  showBox(part(".box"), box && box.join() !== "0,0,1,1" ? box : null);

  const choose = part(".choose");
  choose.ariaLabel = `Choose ${image.id}`;
  choose.checked = actions.isChosen(image);
  choose.onchange = () => actions.choose(image, choose.checked);
  part(".right").ariaPressed = actions.isRight(image);
  part(".right").onclick = () => actions.mark(image, true);
  part(".wrong").onclick = () => actions.mark(image, false);
  return element;
}

export function onGridKey(event) {
  const current = event.target.closest(".card");
  if (!current || event.ctrlKey || event.metaKey || event.altKey) return;
  const cards = [...event.currentTarget.querySelectorAll(".card")];
  const columns = getComputedStyle(current.parentElement).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  const control = { y: ".right", n: ".wrong", c: ".choose" }[event.key.toLowerCase()];
  if (step) cards[cards.indexOf(current) + step]?.querySelector(".picture").focus();
  if (control) current.querySelector(control).click();
  if (step || control) event.preventDefault();
}

// Replace the cards, and keep the keyboard on the same picture or, if it has gone, the same place.
export function replaceCards(container, children) {
  const focused = document.activeElement.closest(".card");
  const place = [...container.querySelectorAll(".card")].indexOf(focused);
  container.replaceChildren(...children);
  if (!focused) return;
  const cards = [...container.querySelectorAll(".card")];
  const next = cards.find((each) => each.dataset.key === focused.dataset.key) ?? cards[place] ?? cards.at(-1);
  next?.querySelector(".picture").focus({ preventScroll: true });
}
