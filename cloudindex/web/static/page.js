// The page's state, and its three views: browsing, searching and duplicates.

import { json, post, request } from "./api.js";
import { editBox } from "./box.js";
import { grid, onGridKey, replaceCards } from "./cards.js";

const PAGE = 60;
const $ = (id) => document.getElementById(id);
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

let query = null; // { key or image, size }
let box = null;
const marks = new Map(); // key to true (right) or false (wrong)
const chosen = new Map(); // key to path
let loading = new AbortController();

const actions = {
  search: (image) => setQuery({ key: image.key, size: image.size }, image.id, `api/picture/${image.key}?large`),
  isRight: (image) => marks.get(image.key) === true,
  isChosen: (image) => chosen.has(image.key),
  mark(image, right) {
    if (marks.get(image.key) === right) marks.delete(image.key);
    else marks.set(image.key, right);
    search();
  },
  choose(image, on) {
    if (on) chosen.set(image.key, image.path);
    else chosen.delete(image.key);
    $("copy").disabled = !chosen.size;
    $("copy").textContent = chosen.size ? `Copy ${count(chosen.size, "path")}` : "Copy paths";
  },
};

function showError(error) {
  $("error").textContent = error?.message ?? "";
  $("error").hidden = !error;
}

// Run `load`, which gives { children, status, more }. A later view cancels an earlier one.
async function show(view, waiting, load) {
  loading.abort();
  const { signal } = (loading = new AbortController());
  for (const name of ["browse", "duplicates"]) $(name).ariaCurrent = name === view;
  $("panel").hidden = view !== "search";
  $("status").textContent = waiting;
  $("results").ariaBusy = true;
  showError(null);
  let page = { children: [], status: "" };
  try {
    page = await load(signal);
  } catch (error) {
    if (!signal.aborted) showError(error);
  }
  if (signal.aborted) return;
  replaceCards($("results"), page.children);
  $("status").textContent = page.status;
  $("more").hidden = !page.more;
  $("more").onclick = page.more;
  $("results").ariaBusy = false;
  if (view === "search" && query && $("why").checked) showOverlays(signal);
}

function forgetQuery() {
  query = box = null;
  marks.clear();
}

function browse(earlier = []) {
  forgetQuery();
  return show("browse", "Loading…", async (signal) => {
    const page = await json(`images?start=${earlier.length}`, { signal });
    const images = [...earlier, ...page.images];
    $("about").textContent = `${page.name} · ${count(page.total, "image")} · ${page.preset}`;
    return {
      children: [grid(images, actions)],
      status: page.total
        ? "Click a picture to find others like it, or drop or paste one of your own."
        : "This index is empty. Add pictures with cloudindex build, then reload.",
      more: images.length < page.total ? () => browse(images) : null,
    };
  });
}

function duplicates(earlier = []) {
  forgetQuery();
  return show("duplicates", "Looking for copies…", async (signal) => {
    const page = await json(`duplicates?start=${earlier.length}`, { signal });
    const groups = [...earlier, ...page.groups];
    return {
      children: groups.map(groupSection),
      status: page.total
        ? `${count(page.total, "group")}, each with its largest picture first. Nothing here deletes a file.`
        : "No duplicates were found.",
      more: groups.length < page.total ? () => duplicates(groups) : null,
    };
  });
}

function groupSection(copies) {
  const images = copies.flatMap((identical, content) =>
    identical.map((image, at) => {
      const kind = at ? "exact" : content ? "near" : "";
      return { ...image, note: [kind, image.size?.join("×")].filter(Boolean).join(" ") };
    }),
  );
  const section = document.createElement("section");
  const title = section.appendChild(document.createElement("h2"));
  title.textContent = `${images.length} ${copies.length > 1 ? "near" : "exact"} copies`;
  section.append(grid(images, actions));
  return section;
}

const queryFields = () => ({ key: query?.key, image: query?.image, box: box?.map((edge, at) => edge * query.size[at % 2]) });

function search(k = PAGE) {
  if (!query && !marks.size) return browse();
  const marked = (right) => [...marks.keys()].filter((key) => marks.get(key) === right);
  const [relevant, irrelevant] = [marked(true), marked(false)];
  $("marks").textContent = marks.size
    ? `${relevant.length} right, ${irrelevant.length} wrong`
    : "Mark results ✓ or ✕, and the page improves.";
  $("unmark").hidden = !marks.size;
  $("whole").hidden = !box;
  for (const id of ["frame", "box-hint", "why-label"]) $(id).hidden = !query?.size;
  if (!query) $("name").textContent = "Your marks alone";
  setBox(box);
  return show("search", "Searching…", async (signal) => {
    const { images } = await json("search", post({ ...queryFields(), relevant, irrelevant, k }, signal));
    return {
      children: [grid(images, actions)],
      status: images.length ? `The best ${count(images.length, "result")}.` : "Nothing is left to show.",
      more: images.length === k ? () => search(k + PAGE) : null,
    };
  });
}

function setQuery(value, name, address) {
  forgetQuery();
  query = value;
  URL.revokeObjectURL($("query").src);
  $("query").src = address;
  $("name").textContent = name;
  scrollTo(0, 0);
  search();
}

async function searchWithFile(image) {
  if (!image) return showError(new Error("That was not a picture file."));
  const status = $("status").textContent;
  $("status").textContent = "Reading the picture…";
  try {
    const preview = await request("preview", post({ image }));
    setQuery({ image, size: JSON.parse(preview.headers.get("X-Size")) }, image.name, URL.createObjectURL(await preview.blob()));
  } catch (error) {
    $("status").textContent = status;
    showError(new Error(`${image.name}: ${error.message}`));
  }
}

// Overlays cost a description of each picture, so only those that scroll into view are fetched.
function showOverlays(signal) {
  const observer = new IntersectionObserver((entries) => {
    for (const { target, isIntersecting } of entries) {
      if (!isIntersecting) continue;
      observer.unobserve(target);
      showOverlay(target, signal);
    }
  });
  for (const card of $("results").querySelectorAll(".card")) observer.observe(card);
  signal.onabort = () => observer.disconnect();
}

async function showOverlay(card, signal) {
  try {
    const overlay = await (await request(`overlay/${card.dataset.key}`, post(queryFields(), signal))).blob();
    const picture = card.querySelector("img");
    picture.onload = () => URL.revokeObjectURL(picture.src);
    picture.src = URL.createObjectURL(overlay);
  } catch (error) {
    if (signal.aborted) return;
    card.querySelector(".note").textContent = "no overlay";
    card.title = error.message;
  }
}

function useBox(value) {
  box = value;
  search();
}

const setBox = editBox($("frame"), $("box"), useBox);
$("whole").onclick = () => useBox(null);
$("why").onchange = () => search();
$("unmark").onclick = () => {
  marks.clear();
  search();
};
$("query").onerror = () => {
  $("frame").hidden = $("box-hint").hidden = true;
  $("name").textContent += " (no picture to show)";
};
$("browse").onclick = () => browse();
$("duplicates").onclick = () => duplicates();
$("results").onkeydown = onGridKey;
$("upload").onclick = () => $("file").click();
$("file").onchange = () => {
  searchWithFile($("file").files[0]);
  $("file").value = "";
};
$("copy").onclick = () =>
  navigator.clipboard.writeText([...chosen.values()].join("\n")).then(
    () => ($("status").textContent = `Copied ${count(chosen.size, "path")}.`),
    () => showError(new Error("The browser did not allow copying.")),
  );
document.onpaste = (event) => searchWithFile(event.clipboardData.files[0]);
document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.add("dropping");
};
document.ondragleave = () => document.body.classList.remove("dropping");
document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.remove("dropping");
  searchWithFile(event.dataTransfer.files[0]);
};

browse();
