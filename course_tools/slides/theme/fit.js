// Gives each slide the largest sizes at which it fits, in this browser and with its fonts.
function fit(slide) {
  // Code and text in pixels, and the least that a figure is enlarged.
  const sizes = [
    [32, 32, 1.4], [30, 32, 1.4], [28, 30, 1.4], [26, 30, 1.35], [24, 28, 1.3], [24, 28, 1.2], [24, 26, 1.1],
    [23, 26, 1.1], [22, 26, 1.1], [22, 26, 1], [21, 24, 1], [20, 24, 0.9], [20, 24, 0.7], [18, 22, 0.6], [16, 20, 0.5],
  ];
  slide.parentElement.style.display = "block";
  const floor = slide.getBoundingClientRect().bottom - parseFloat(getComputedStyle(slide).paddingBottom);
  for (const [code, text, figure] of sizes) {
    slide.style.setProperty("--code", `${code}px`);
    slide.style.setProperty("--text", `${text}px`);
    slide.style.setProperty("--figure", figure);
    if (!(slide.lastElementChild?.getBoundingClientRect().bottom > floor + 1)) break;
  }
  slide.parentElement.style.display = "";
}

// A formula has its true size only once its font is there. If that fails, the browser's own font will do.
const fitted = document.fonts.load('1em "Course maths"').catch(() => {}).then(() => {
  document.querySelectorAll(".slide").forEach(fit);
});
