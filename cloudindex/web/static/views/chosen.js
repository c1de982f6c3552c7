// The list of chosen files, and the ways to take it away.

import { postJson } from "../api.js";
import { checkChoices, clearChoices, dropped, held, unchoose } from "../choices.js";
import { $, button, fill, make } from "../dom.js";
import { complain, confirmed, tell } from "../notices.js";
import { picture } from "../pictures.js";
import { count, number, visible } from "../wording.js";

const ROWS = 500; // that are drawn before more are asked for
const NO_PICTURES = { cards: [], length: 0, at: async () => null, placeOf: () => -1, draw() {}, focus() {} };

export async function chosen(_, signal) {
  let [files, rows] = [await checkChoices(signal), ROWS];
  const element = make("div.chosen");

  async function follow() {
    files = await checkChoices();
    draw();
  }

  // The server checks the list once more, and refuses it if it is no longer what is shown.
  async function take(form, use) {
    if (isMixed(files) && !(await confirmed(lossOf(files), "Take it anyway")))
      return;
    try {
      const taken =
        form === "ids" ? count(files.length, "id") : count(files.filter((file) => file.path).length, "path");
      tell(`${await use(await postJson(`chosen/${form}`, held))} ${taken}.`);
    } catch (error) {
      complain(error);
      await follow().catch(complain);
    }
  }

  async function clear() {
    if (
      files.length > 1 &&
      !(await confirmed(`Take all ${number(files.length)} files off the list?`, "Clear it"))
    )
      return;
    clearChoices();
    await follow();
  }

  function row(file, at) {
    async function remove() {
      unchoose([file.key]);
      files = files.filter((other) => other !== file);
      draw();
      if (files.some((other) => other.last)) await follow().catch(complain); // It may be a copy of those.
      element.querySelectorAll("li button")[Math.min(at, files.length - 1)]?.focus();
    }
    const warning = file.last
      ? "No other copy would be left"
      : !file.path && "It has no file, so only its id can be copied";
    const name = visible(file.path ?? file.name);
    return make(
      "li",
      {},
      make("span.well", {}, picture(file)),
      make("span.path", {}, name, warning && make("strong", {}, warning)),
      button("Remove", remove, { ariaLabel: `Remove ${name}` }),
    );
  }

  function draw() {
    const action = (label, form, use, className = "") =>
      button(label, () => take(form, use), { className, disabled: !files.length });
    const summary = files.length ? `${count(files.length, "file")}. Nothing here deletes one.` : EMPTY;
    const toolbar = make(
      "div.toolbar",
      {},
      make("p", { role: "status" }, summary),
      action("Copy paths", "text", copy, "primary"),
      action("Save as a file", "lines", saveAs("chosen.txt")),
      action("Save for xargs -0", "nul", saveAs("chosen.nul")),
      action("Copy ids", "ids", copy),
      button("Clear the list", clear, { disabled: !files.length && !dropped.length }),
    );
    function showAll() {
      rows = Infinity;
      draw();
    }
    const rest =
      files.length > rows && button(`Show all ${number(files.length)}`, showAll, { className: "more" });
    files = files.toSorted((one, other) => other.last - one.last); // The last copies stay in sight.
    const loss = files[0]?.last && make("p.warning", {}, lossOf(files));
    fill(element, toolbar, loss, droppedNotice(), make("ul.files", {}, files.slice(0, rows).map(row)), rest);
  }

  return {
    list: NO_PICTURES,
    follow,
    show() {
      draw();
      fill($("content"), element);
    },
  };
}

const EMPTY = "No file is chosen. Tick pictures in any view, and they are listed here.";

function lossOf(files) {
  const last = count(files.filter((file) => file.last).length, "file has", "files have");
  return `${last} no full copy outside this list. Deleting the list's files would lose a picture.`;
}

// A list with files from Duplicates is meant for deleting. One ticked elsewhere may have been meant for keeping.
function isMixed(files) {
  const isFromDuplicates = (file) => Boolean(held.choices[file.key]?.family);
  return files.some(isFromDuplicates) && files.some((file) => file.last && !isFromDuplicates(file));
}

function droppedNotice() {
  const reasons = dropped.slice(0, ROWS).map(({ name, why }) => make("li", {}, `${visible(name)}: ${why}`));
  const title = make("summary", {}, `${count(dropped.length, "file was", "files were")} taken off the list`);
  return (
    dropped.length > 0 &&
    make("details.warning", { open: dropped.length <= 5 }, title, make("ul", {}, reasons))
  );
}

async function copy(response) {
  const text = (await response.text()).slice(0, -1); // Pasted into a shell, the last line break would run it.
  await navigator.clipboard.writeText(text).catch(() => {
    throw new Error("The browser did not allow copying. Save the list as a file instead.");
  });
  return "Copied";
}

const saveAs = (download) => async (response) => {
  const href = URL.createObjectURL(await response.blob());
  make("a", { href, download }).click();
  URL.revokeObjectURL(href);
  return "Saved";
};
