"use strict";
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const [search, verdict, state, shown] = ["search", "verdict", "state", "shown"].map((id) => document.getElementById(id));
const groups = all("section.group").map((section) => ({
  section,
  heading: section.querySelector("header").textContent.toLowerCase(),
  cards: all("article", section).map((card) => ({ card, text: null })),
}));
const links = all("[data-for]");

function filter() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const matching = new Set();
  for (const { section, heading, cards } of groups) {
    for (const entry of cards) {
      const { card } = entry;
      if (words.length) entry.text ??= heading + card.textContent.toLowerCase();
      card.hidden = !(
        [card.dataset.verdict, ""].includes(verdict.value) &&
        [card.dataset.state, ""].includes(state.value) &&
        words.every((word) => entry.text.includes(word))
      );
      if (!card.hidden) matching.add(card.id).add(section.id);
    }
    section.hidden = !matching.has(section.id);
  }
  for (const link of links) link.hidden = !link.dataset.for.split(" ").some((id) => matching.has(id));
  const cards = groups.flatMap((group) => group.cards);
  shown.textContent = `${cards.filter(({ card }) => !card.hidden).length} of ${cards.length} shown`;
}

function reveal() {
  document.getElementById(location.hash.slice(1))?.querySelector("details.card")?.setAttribute("open", "");
}

async function copy(button) {
  const command = button.previousElementSibling;
  try {
    await navigator.clipboard.writeText(command.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(command);
    button.textContent = "Selected";
  }
}

document.getElementById("tools").hidden = false;
document.getElementById("tools").addEventListener("input", filter);
document.getElementById("theme").addEventListener("click", () => {
  const root = document.documentElement;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
});
document.addEventListener("click", ({ target }) => target.matches("button.copy") && copy(target));
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.focus();
  } else if (event.key === "Escape") {
    search.value = verdict.value = state.value = "";
    filter();
  }
});
addEventListener("hashchange", reveal);
reveal();
filter();
