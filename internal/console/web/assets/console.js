// Every page works without this file. It adds a Print button and live progress, fits a view to its frame, and keeps pages from being cached.
"use strict";

for (const button of document.querySelectorAll("[data-print]")) {
  button.hidden = false;
  button.addEventListener("click", () => window.print());
}

// A taller view scrolls inside its frame.
const tallestView = 4000;

// fit gives a frame the size of its view, and shrinks it to the width of its box unless the page shows it at full size.
function fit(frame) {
  const box = frame.parentElement;
  const view = frame.contentDocument?.documentElement;
  if (!view) return;
  frame.style.cssText = "";
  const width = Math.max(view.scrollWidth, box.clientWidth);
  frame.style.width = `${width}px`;
  const height = Math.min(view.scrollHeight, tallestView);
  const scale = document.body.classList.contains("full") ? 1 : box.clientWidth / width;
  frame.style.height = `${height}px`;
  frame.style.transform = `scale(${scale})`;
  frame.style.marginBottom = `${(scale - 1) * height}px`;
}

for (const frame of document.querySelectorAll(".frame iframe")) {
  addEventListener("load", () => fit(frame));
  addEventListener("resize", () => fit(frame));
}

// Browsers keep even no-store pages in memory for the Back button, where they would outlive an erasure.
addEventListener("pagehide", (event) => event.persisted && document.body.replaceChildren());
addEventListener("pageshow", (event) => event.persisted && location.reload());

async function follow() {
  while (document.querySelector("[data-running]")) {
    await new Promise((resolve) => setTimeout(resolve, 500));
    const response = await fetch(location.href);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const live = page.getElementById("live");
    if (!live) {
      location.reload();
      return;
    }
    document.getElementById("live").replaceChildren(...live.childNodes);
  }
}

follow().catch(() => location.reload());
