// Shows a panel's HTML, with tooltips for what the pointer is over and clicks sent back to Python.

function describeCell(image, event, values) {
  const map = JSON.parse(image.dataset.map);
  const box = image.getBoundingClientRect();
  const along = (offset, length, cells) =>
    Math.min(cells - 1, Math.max(0, Math.floor((offset / length) * cells)));
  const row = along(event.clientY - box.top, box.height, map.rows);
  const column = along(event.clientX - box.left, box.width, map.columns);
  const cell = row * map.columns + column;
  const read = (offset) => values.getFloat64(8 * (map.start + offset + cell), true);
  let position = map.sampled ? read(map.rows * map.columns) : cell;
  if (position < 0) return "";
  const index = map.shape.toReversed().map((length) => {
    const part = position % length;
    position = Math.floor(position / length);
    return part;
  });
  if (position) return "";
  const value = read(0);
  let text = Number.isInteger(value) ? value : Number(value.toPrecision(8));
  if (map.truth) text = Boolean(value);
  if (Object.is(value, -0)) text = "-0";
  return `[${index.reverse().join(", ")}] = ${text}`;
}

// What concerns the whole panel, of which this view is one part.
function adopt(panel, model, signal) {
  const on = (type, listener, capture) => panel.addEventListener(type, listener, { capture, signal });
  on("click", (event) => {
    const target = event.target.closest("[data-set]");
    if (target) model.send(JSON.parse(target.dataset.set));
  });

  // To the notebook, "m" or "x" is a command. Keys that run a cell or save it still get there.
  on("keydown", (event) => {
    const runs = event.key === "Enter" && event.shiftKey;
    if (!(runs || event.ctrlKey || event.metaKey || event.altKey)) event.stopPropagation();
  });

  // A slider ignores or clips what is typed into its box, so Python gets the text instead.
  let before;
  const inBox = (listener) => (event) => event.target.matches(".widget-readout") && listener(event);
  function commit(event) {
    event.stopPropagation();
    const text = event.target.textContent.trim();
    const position = event.target.closest(".widget-slider").className.match(/kl-control-(\d+)/)[1];
    event.target.textContent = before;
    if (text && text !== before) model.send([Number(position), text]);
  }
  on("focus", inBox((event) => {
    before = event.target.textContent;
    getSelection().selectAllChildren(event.target);
  }), true);
  on("blur", inBox(commit), true);
  on("keydown", inBox((event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    event.stopPropagation();
    event.target.closest(".widget-slider").querySelector(".noUi-handle").focus();
  }), true);

  const kernel = model.widget_manager?.kernel;
  function retire() {
    if (panel.classList.contains("kl-dead")) return;
    const notice = document.createElement("p");
    notice.className = "kl-warning";
    notice.textContent =
      "This panel is stale: Python has stopped or restarted. " +
      "To bring it to life, run the cells above and then this one.";
    for (const part of panel.children) part.inert = true;
    panel.classList.add("kl-dead");
    panel.prepend(notice);
  }
  const watch = (_, status) => /restarting|terminating|dead/.test(status) && retire();
  kernel?.statusChanged?.connect(watch);
  kernel?.disposed?.connect(retire);
  signal.addEventListener("abort", () => {
    kernel?.statusChanged?.disconnect(watch);
    kernel?.disposed?.disconnect(retire);
  });
}

function render({ model, el }) {
  const body = document.createElement("div");
  const tip = document.createElement("div");
  tip.className = "kl-tip";
  tip.hidden = true;
  el.classList.add("kl-view");
  el.append(body, tip);

  const opened = new Map();
  body.addEventListener("toggle", (e) => opened.set(e.target.className, e.target.open), true);

  function paint() {
    const boxes = () => [...body.querySelectorAll(".kl-scroll")];
    const tops = boxes().map((box) => box.scrollTop);
    body.innerHTML = model.get("content").html;
    boxes().forEach((box, number) => (box.scrollTop = tops[number] ?? 0));
    tip.hidden = true;
    paintLate();
    showCurrentLine();
  }

  // Leaves the rest of the page alone, with its scrolling and its selection.
  function paintLate() {
    const place = body.querySelector(".kl-late");
    if (place) place.innerHTML = model.get("late");
    for (const details of body.querySelectorAll("details")) {
      details.open = opened.get(details.className) ?? details.open;
    }
  }

  function showCurrentLine() {
    const line = body.querySelector(".kl-current");
    const listing = line?.closest(".kl-source");
    if (listing) listing.scrollTop = line.offsetTop - listing.clientHeight / 2;
  }

  body.addEventListener("mousemove", (event) => {
    const target = event.target.closest("[data-tip], [data-map]");
    const values = model.get("content").values;
    tip.textContent = target ? (target.dataset.tip ?? describeCell(target, event, values)) : "";
    tip.hidden = !tip.textContent;
    const box = el.getBoundingClientRect();
    const left = Math.min(event.clientX - box.left + 12, box.width - tip.offsetWidth);
    tip.style.left = `${Math.max(0, left)}px`;
    tip.style.top = `${Math.max(0, event.clientY - box.top - tip.offsetHeight - 10)}px`;
  });
  body.addEventListener("mouseleave", () => (tip.hidden = true));
  model.on("change:content", paint);
  model.on("change:late", paintLate);
  paint();
  // At first the view is not on the page, and has no panel and nothing to scroll.
  const removal = new AbortController();
  let panel;
  const resizing = new ResizeObserver(() => {
    showCurrentLine();
    if (!panel && (panel = el.closest(".kl-panel"))) adopt(panel, model, removal.signal);
  });
  resizing.observe(body);
  return () => {
    resizing.disconnect();
    removal.abort();
  };
}

export default { render };
