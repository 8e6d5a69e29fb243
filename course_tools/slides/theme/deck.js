// Starts reveal.js, and adds the speaker's window and the key that skips an exercise.
const speakerPage = new URL("speaker.html", document.currentScript.src);
let speaker = null;

const exercisesOf = section => section.querySelector(".slide").dataset.exercises;

function skipExercise() {
  const sections = Reveal.getSlides(), here = Reveal.getIndices().h, skipped = exercisesOf(sections[here]);
  const after = sections.findIndex((section, index) => index > here && exercisesOf(section) !== skipped);
  if (skipped && after >= 0) Reveal.slide(after);
}

function openSpeaker() {
  if (speaker && !speaker.closed) speaker.focus();
  else if (!window.open(speakerPage, "course-speaker", "width=1200,height=720")) alert("Allow pop-ups for this page.");
}

// The deck alone knows where it is. The speaker's window shows what it is sent, and sends only key presses.
// reveal.js's own keeps a copy of the deck, which outlives it and drags it back to earlier slides.
function tellSpeaker(showing) {
  const { h, f } = Reveal.getIndices(), place = `${performance.timeOrigin} ${h} ${f}`;
  if (place === showing) return speaker?.postMessage({ place }, "*");
  const [current, next] = [h, h + 1].map(index => Reveal.getSlide(index)?.innerHTML ?? "");
  speaker?.postMessage({ place, title: document.title, current, next }, "*");
}

// fit.js must measure the slides before reveal.js scales them.
fitted.then(() => {
  Reveal.initialize({
    width: 1280, height: 720, margin: 0, center: false, controls: false, hash: true, fragmentInURL: false,
    transition: "none", postMessage: false, scrollActivationWidth: null,
  });
  Reveal.addKeyBinding({ keyCode: 83, key: "S", description: "Open the speaker's window" }, openSpeaker);
  Reveal.addKeyBinding({ keyCode: 88, key: "X", description: "Skip this exercise and its solution" }, skipExercise);
});
// A solution is covered however it is reached, and so also on the way back.
Reveal.on("slidechanged", () => Reveal.navigateFragment(-1));
for (const change of ["slidechanged", "fragmentshown", "fragmenthidden"]) Reveal.on(change, () => tellSpeaker());
addEventListener("message", ({ origin, source, data }) => {
  if (origin !== window.origin || !data?.fromSpeaker || !Reveal.isReady()) return;
  speaker = source;
  if (data.keyCode) Reveal.triggerKey(data.keyCode);
  else tellSpeaker(data.showing);
});
