// Draws the profile that flame.c has put in the page. Names reach the page only as text, never as markup.

/**
 * @typedef {[name: string, file: string, kind: number]} Place
 *
 * @typedef {object} Profile
 * @property {number} version
 * @property {number} decimals Counts are in units of the last one.
 * @property {string} unit What is counted, in the singular.
 * @property {string} title
 * @property {string[]} notes
 * @property {Place[]} places
 * @property {number[][]} stacks Each has its samples, the number of outer frames that it shares with the one before,
 *     and the places of its other frames.
 *
 * @typedef {object} Frame A node in the tree of calls.
 * @property {Place} place
 * @property {Frame | null} parent
 * @property {Map<Place, Frame>} children
 * @property {number} depth
 * @property {number} total
 * @property {number} self
 */

const KERNEL = 1;
const LABEL = 2;
const SCRIPT = 3;
const ROW_PIXELS = 18;
const NARROWEST_FRAME = 0.5;
const NARROWEST_TEXT = 24;
const HINT = "Click a frame to zoom in.";

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
function element(id, type) {
    const found = document.getElementById(id);
    if (!(found instanceof type))
        throw new Error(`the page lacks #${id}`);
    return found;
}

const graph = element("graph", HTMLElement);
const details = element("details", HTMLElement);
const matched = element("matched", HTMLElement);
const search = element("search", HTMLInputElement);
const invert = element("invert", HTMLInputElement);
const reset = element("reset", HTMLButtonElement);
/** @type {Profile} */
const profile = JSON.parse(element("profile", HTMLScriptElement).text);

/** @type {WeakMap<EventTarget, Frame>} */
const framesByBox = new WeakMap();
/** @type {Set<Place>} */
let matches = new Set();
let root = buildTree();
let zoomed = root;

/**
 * @param {Place} place
 * @param {Frame | null} parent
 * @returns {Frame}
 */
function newFrame(place, parent) {
    return {place, parent, children: new Map(), depth: parent ? parent.depth + 1 : 0, total: 0, self: 0};
}

/**
 * @param {(places: Place[], samples: number) => void} visit
 * @returns {void}
 */
function eachStack(visit) {
    /** @type {Place[]} */
    let places = [];
    for (const [samples, shared, ...others] of profile.stacks) {
        places = places.slice(0, shared).concat(others.map(number => profile.places[number]));
        visit(places, samples);
    }
}

/** @returns {Frame} */
function buildTree() {
    const top = newFrame(["all", "", LABEL], null);
    eachStack((places, samples) => {
        let frame = top;
        frame.total += samples;
        for (const place of invert.checked ? [...places].reverse() : places) {
            const child = frame.children.get(place) || newFrame(place, frame);
            frame.children.set(place, child);
            frame = child;
            frame.total += samples;
        }
        frame.self += samples;
    });
    return top;
}

/**
 * @param {number} samples
 * @returns {string}
 */
function countText(samples) {
    return (samples / 10 ** profile.decimals).toLocaleString("en", {maximumFractionDigits: profile.decimals});
}

/**
 * @param {number} samples
 * @returns {string}
 */
function amount(samples) {
    const share = root.total ? 100 * samples / root.total : 0;
    return `${countText(samples)} ${profile.unit}${countText(samples) === "1" ? "" : "s"} (${share.toFixed(1)}%)`;
}

/**
 * @param {Frame} frame
 * @returns {string}
 */
function describe(frame) {
    const [name, file] = frame.place;
    const own = invert.checked ? "" : `, ${countText(frame.self)} of its own`;
    return `${name}${file && ` [${file}]`}: ${amount(frame.total)}${own}`;
}

/**
 * Warm for user space and blue for the kernel. The shade follows the name, so it is the same in every graph.
 * @param {Place} place
 * @returns {string}
 */
function colour([name, , kind]) {
    let hash = 0;
    for (let i = 0; i < name.length; i++)
        hash = Math.imul(hash ^ name.charCodeAt(i), 0x9e3779b1) >>> 8;
    if (kind === LABEL)
        return "hsl(0 0% 80%)";
    if (kind === SCRIPT)
        return `hsl(${85 + hash % 45} 55% 68%)`;
    return kind === KERNEL ? `hsl(${190 + hash % 30} 65% 72%)` : `hsl(${12 + hash % 38} 92% 68%)`;
}

/**
 * @param {Frame} frame
 * @param {number} left
 * @param {number} width
 * @returns {HTMLElement}
 */
function newBox(frame, left, width) {
    const box = document.createElement("div");
    box.style.cssText = `left:${left}px;width:${width}px;bottom:${frame.depth * ROW_PIXELS}px;background:${colour(frame.place)}`;
    box.textContent = width >= NARROWEST_TEXT ? frame.place[0] : "";
    box.classList.toggle("match", matches.has(frame.place));
    box.classList.toggle("caller", frame.depth < zoomed.depth);
    framesByBox.set(box, frame);
    return box;
}

/** @returns {void} */
function draw() {
    const width = graph.clientWidth;
    const scale = zoomed.total ? width / zoomed.total : 0;
    const boxes = document.createDocumentFragment();
    for (let caller = zoomed.parent; caller; caller = caller.parent)
        boxes.append(newBox(caller, 0, width));
    let deepest = 0;
    const pending = [{frame: zoomed, left: 0}];
    for (const {frame, left} of pending) {
        boxes.append(newBox(frame, left, frame.total * scale));
        deepest = frame.depth;
        let next = left;
        // The stacks come sorted by name, and that order is lost when they are turned around.
        const children = [...frame.children.values()];
        for (const child of invert.checked ? children.sort((a, b) => b.total - a.total) : children) {
            if (child.total * scale >= NARROWEST_FRAME)
                pending.push({frame: child, left: next});
            next += child.total * scale;
        }
    }
    graph.style.height = `${(deepest + 1) * ROW_PIXELS}px`;
    graph.replaceChildren(boxes);
    reset.disabled = zoomed === root;
}

/**
 * @param {Frame} frame
 * @returns {void}
 */
function zoom(frame) {
    zoomed = frame;
    draw();
}

/**
 * Names such as `operator[]` and `libc.so+0x10` mean something else as patterns, or nothing, so plain text matches too.
 * @param {string} text
 * @returns {(name: string) => boolean}
 */
function matcher(text) {
    const lower = text.toLowerCase();
    /** @type {(name: string) => boolean} */
    const contains = name => name.toLowerCase().includes(lower);
    if (/^\[.*\]$/.test(text) && profile.places.some(([name]) => contains(name)))
        return contains;
    try {
        const pattern = new RegExp(text, "i");
        return name => contains(name) || pattern.test(name);
    } catch (error) {
        return contains;
    }
}

/** @returns {void} */
function find() {
    const isWanted = matcher(search.value);
    matches = new Set(search.value ? profile.places.filter(([name]) => isWanted(name)) : []);
    let count = 0;
    eachStack((places, samples) => {
        count += places.some(place => matches.has(place)) ? samples : 0;
    });
    matched.textContent = search.value ? `Matched ${amount(count)}` : "";
    draw();
}

graph.addEventListener("click", ({target}) => zoom(target && framesByBox.get(target) || zoomed));
graph.addEventListener("mouseover", ({target}) => {
    const frame = target && framesByBox.get(target);
    graph.title = frame ? describe(frame) : "";
    details.textContent = graph.title || HINT;
});
reset.addEventListener("click", () => zoom(root));
search.addEventListener("input", find);
invert.addEventListener("change", () => zoom(root = buildTree()));
document.addEventListener("keydown", event => {
    if (event.target === search && (event.key !== "Escape" || search.value))
        return;
    if (event.key === "Escape") {
        zoom(root);
    } else if (event.key === "/") {
        event.preventDefault();
        search.focus();
    }
});

let drawnWidth = graph.clientWidth;
new ResizeObserver(() => {
    if (graph.clientWidth !== drawnWidth)
        requestAnimationFrame(draw);
    drawnWidth = graph.clientWidth;
}).observe(graph);

document.title = element("title", HTMLElement).textContent = profile.title;
element("notes", HTMLElement).textContent = profile.notes.join("\n");
details.textContent = HINT;
draw();

export {};
