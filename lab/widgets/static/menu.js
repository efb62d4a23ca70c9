// A dropdown whose options can be disabled, each with its reason.

function render({ model, el }) {
  const label = document.createElement("label");
  const select = document.createElement("select");
  label.className = "widget-label";
  el.classList.add("jupyter-widgets", "widget-inline-hbox", "widget-dropdown");
  el.append(label, select);

  function paint() {
    label.textContent = select.ariaLabel = model.get("description");
    const options = model.get("entries").map(([text, reason]) => {
      const option = new Option(reason ? `${text}: ${reason}` : text);
      option.disabled = Boolean(reason);
      return option;
    });
    select.replaceChildren(...options);
    select.selectedIndex = model.get("index");
  }

  select.addEventListener("change", () => {
    model.set("index", select.selectedIndex);
    model.save_changes();
  });
  model.on("change:entries", paint);
  model.on("change:index", paint);
  paint();
}

export default { render };
