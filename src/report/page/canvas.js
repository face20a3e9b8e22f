// The window onto a picture, which zooms and follows a drag.
/* global byId */
/* exported canvas */

const DRAG_PIXELS = 4; // A hand moves a little in a click.

class Canvas {
  element = byId("canvas");
  picture = null;
  size = null;
  scale = 1;

  constructor() {
    byId("zoom-in").onclick = () => this.zoomBy(1.25);
    byId("zoom-out").onclick = () => this.zoomBy(0.8);
    byId("zoom-fit").onclick = () => this.fit();
    this.element.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      this.zoomBy(Math.exp(-event.deltaY / 300), event);
    });
    this.followDrags();
  }

  // A finger scrolls by itself.
  followDrags() {
    const { element } = this;
    let [start, isDragging] = [null, false];
    element.addEventListener("pointerdown", (event) => {
      const frame = element.getBoundingClientRect();
      const [x, y] = [event.clientX, event.clientY];
      const isOnBar = x - frame.x >= element.clientWidth || y - frame.y >= element.clientHeight;
      const grabs = event.pointerType === "mouse" && event.button === 0 && !isOnBar;
      start = grabs && { x, y, left: element.scrollLeft, top: element.scrollTop };
      isDragging = false;
    });
    element.addEventListener("pointermove", (event) => {
      if (!start || event.buttons !== 1) return;
      const [across, down] = [event.clientX - start.x, event.clientY - start.y];
      if (!isDragging && Math.hypot(across, down) < DRAG_PIXELS) return;
      isDragging = true;
      element.setPointerCapture(event.pointerId);
      element.scrollTo(start.left - across, start.top - down);
    });
    const endDrag = (event) => {
      if (isDragging) event.stopPropagation();
      [start, isDragging] = [null, false];
    };
    element.addEventListener("click", endDrag, { capture: true });
  }

  // With `staysPut`, the new picture has the old one's scale and scroll position.
  show(picture, size, staysPut) {
    const { scrollLeft, scrollTop, clientWidth } = this.element;
    this.element.replaceChildren(picture);
    Object.assign(this, { picture, size });
    this.resize(staysPut ? this.scale : Math.min(1, Math.max(0.85, clientWidth / size.width)));
    this.element.scrollTo(staysPut ? scrollLeft : 0, staysPut ? scrollTop : 0);
  }

  resize(scale) {
    this.scale = Math.min(3, Math.max(0.01, scale));
    this.picture.setAttribute("width", this.size.width * this.scale);
    this.picture.setAttribute("height", this.size.height * this.scale);
  }

  // Unlike scrollIntoView, this never scrolls a notebook that the page is in.
  bringIntoView(element, toCentre) {
    const [frame, box] = [this.element, element].map((one) => one.getBoundingClientRect());
    const shift = (start, length, room) => {
      if (toCentre) return start + length / 2 - room / 2;
      return Math.min(start - 24, Math.max(0, start + length + 24 - room));
    };
    this.element.scrollBy(
      shift(box.x - frame.x, box.width, this.element.clientWidth),
      shift(box.y - frame.y, box.height, this.element.clientHeight),
    );
  }

  // The point under the pointer, or else the middle, stays where it is.
  zoomBy(factor, pointer) {
    const frame = this.element.getBoundingClientRect();
    const x = pointer?.clientX ?? frame.x + frame.width / 2;
    const y = pointer?.clientY ?? frame.y + frame.height / 2;
    const before = this.picture.getBoundingClientRect();
    this.resize(this.scale * factor);
    const after = this.picture.getBoundingClientRect();
    this.element.scrollBy(
      after.x + ((x - before.x) / before.width) * after.width - x,
      after.y + ((y - before.y) / before.height) * after.height - y,
    );
  }

  // Shows all or, if it does already, goes back to full size.
  fit() {
    const { offsetWidth, offsetHeight } = this.element;
    const { width, height } = this.size;
    const whole = Math.max(0.01, Math.min(1, (offsetWidth - 2) / width, (offsetHeight - 2) / height));
    this.zoomBy((Math.abs(this.scale - whole) < 1e-6 ? 1 : whole) / this.scale);
  }
}

const canvas = new Canvas();
