// Every page works without this file. It adds a Print button and live progress, and keeps pages from being cached.
"use strict";

for (const button of document.querySelectorAll("[data-print]")) {
  button.hidden = false;
  button.addEventListener("click", () => window.print());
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
