// Conveniences only: every page works without this file.
"use strict";
const all = (selector) => Array.from(document.querySelectorAll(selector));
document.documentElement.classList.add("scripted");

// The door sends the key that follows the link's #. No page leaves it in the address.
function enter() {
  const key = /^#([a-z0-9]{32})/i.exec(location.hash);
  if (!key) return;
  history.replaceState(null, "", location.pathname);
  const door = document.getElementById("door");
  if (!door) return;
  door.elements.link.value = key[1];
  door.parentNode.hidden = true;
  door.submit();
}
enter();
addEventListener("hashchange", enter);

// Text survives a lost connection or a reload, unless something newer has been saved.
for (const area of all("textarea[name]")) {
  const name = `${location.pathname} ${area.name}`;
  try {
    const draft = JSON.parse(sessionStorage.getItem(name));
    if (draft && draft.over === area.defaultValue && !area.hasAttribute("data-fresh")) {
      area.value = draft.text;
      const folded = area.closest("details");
      if (folded && draft.text) folded.open = true;
    } else sessionStorage.removeItem(name);
    area.addEventListener("input", () =>
      sessionStorage.setItem(name, JSON.stringify({ over: area.defaultValue, text: area.value })));
  } catch (error) { /* storage is switched off */ }
}

for (const button of all("[data-copy]")) {
  button.hidden = false;
  button.addEventListener("click", () => {
    getSelection().selectAllChildren(document.getElementById(button.dataset.copy));
    if (document.execCommand("copy")) button.textContent = "Copied"; // the clipboard API needs HTTPS
  });
}
for (const button of all("[data-print]")) {
  button.hidden = false;
  button.addEventListener("click", () => print());
}
for (const input of all("input[data-limit]")) {
  input.addEventListener("change", () => {
    const isLarge = input.files.length && input.files[0].size > input.dataset.limit;
    input.setCustomValidity(isLarge ? `The limit is ${input.dataset.limit >> 20} MiB.` : "");
  });
}

addEventListener("keydown", (event) => {
  const form = document.getElementById("task");
  if (!form || event.isComposing || event.repeat || event.altKey) return;
  const isTyping = event.target.matches("textarea"), isHeld = event.ctrlKey || event.metaKey;
  const digit = /^(?:Digit|Numpad)([1-9])$/.exec(event.code); // by place, whatever the keyboard's script
  let target = null;
  if (event.key === "Enter" && (isHeld || event.target === document.body)) target = form.querySelector(".main");
  else if (digit && !isTyping && !isHeld) target = form.querySelectorAll(".option")[digit[1] - 1];
  if (target) {
    event.preventDefault();
    target.click();
  }
});
