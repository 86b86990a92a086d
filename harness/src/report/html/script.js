"use strict";
const holder = document.getElementById("sources");
const sources = new Map(Object.entries(JSON.parse(holder.textContent)));
const context = Number(holder.dataset.context);

function showSource(pane, site) {
  const colon = site.lastIndexOf(":");
  const lines = sources.get(site.slice(0, colon));
  const here = Number(site.slice(colon + 1));
  const rows = [];
  for (let number = here - context; lines && number <= here + context; number++) {
    if (!(number in lines)) continue;
    const row = document.createElement("div");
    row.dataset.line = number;
    row.textContent = lines[number];
    row.classList.toggle("here", number === here);
    rows.push(row);
  }
  pane.querySelector("figcaption").textContent = site;
  pane.querySelector("pre").replaceChildren(...(lines ? rows : ["The source was not found."]));
}

function setUp(player) {
  const list = player.querySelector(".steps");
  const steps = [...list.querySelectorAll(".step")];
  const unfold = player.querySelector("input");
  const isShown = (step) => unfold?.checked || !step.classList.contains("folded");
  let current = null;

  const neighbour = (direction) => {
    const at = steps.indexOf(current);
    return direction > 0 ? steps.slice(at + 1).find(isShown) : steps.slice(0, at).findLast(isShown);
  };

  function select(step) {
    if (!step) return;
    current?.removeAttribute("aria-current");
    list.querySelector(".related")?.classList.remove("related");
    current = step;
    step.setAttribute("aria-current", "step");
    steps.find((other) => other.dataset.step === step.dataset.see)?.classList.add("related");
    showSource(player.querySelector(".source"), step.dataset.site);
    // Scrolls the list alone: the page must stay where the reader put it.
    const top = step.offsetTop - list.scrollTop;
    if (top < 2 * step.offsetHeight || top + step.offsetHeight > list.clientHeight) {
      list.scrollTop = step.offsetTop - list.clientHeight / 2;
    }
  }

  player.addEventListener("click", ({ target }) => {
    select(target.dataset.move ? neighbour(Number(target.dataset.move)) : target.closest(".step"));
  });
  player.addEventListener("keydown", (event) => {
    const direction = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[event.key];
    if (!direction || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    select(neighbour(direction));
  });
  unfold?.addEventListener("change", () => {
    select(isShown(current) ? current : neighbour(1) ?? neighbour(-1));
  });
  select(list.querySelector(".key") ?? steps.find(isShown));
}

function openLinked() {
  document.getElementById(location.hash.slice(1))?.setAttribute("open", "");
}

document.querySelectorAll(".player").forEach(setUp);
addEventListener("hashchange", openLinked);
openLinked();
