{
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const job = (name) => all(".job").find((it) => it.firstChild.textContent.includes(`: ${name} `));
  const player = job("lost-update").querySelector(".player");
  const one = (selector) => player.querySelector(selector);
  const selection = () => ({
    step: one("[aria-current]").dataset.step,
    related: one(".related")?.dataset.step,
    source: one(".source .here").textContent.trim(),
  });
  const shown = () => all(".step", player).filter((step) => step.offsetHeight > 0).length;
  const indent = (step) => one(`[data-step="${step}"] span`).getBoundingClientRect().left;

  const seen = { title: document.title, atFirst: selection(), shownFolded: shown() };
  seen.rows = all("tbody tr").map((row) => all("td", row).slice(0, 4).map((it) => it.textContent));
  seen.lastPass = all("tbody details").at(-1).textContent;
  seen.rightIsBesideLeft = indent(15) > indent(22) + 50;
  one("[data-move='-1']").click();
  seen.afterPrevious = selection();
  one(".steps").dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowUp", bubbles: true }));
  seen.afterArrowUp = selection();
  one("input").click();
  seen.shownUnfolded = shown();
  one("[data-step='15']").click();
  one("[data-move='1']").click();
  seen.afterNext = selection();

  seen.hostile = job("hostile").querySelector(".conclusion").textContent;
  seen.foreignElements = all("img, u, i i, .actors i").length;
  seen.requests = performance.getEntriesByType("resource").length + all("[src], link").length;
  seen.scrollsSideways = document.documentElement.scrollWidth > innerWidth;

  const notes = Object.assign(document.createElement("script"), { id: "seen" });
  notes.type = "application/json";
  notes.textContent = JSON.stringify(seen).replaceAll("<", "\\u003c");
  document.body.append(notes);
}
