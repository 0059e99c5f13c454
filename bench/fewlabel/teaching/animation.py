"""The pictures at several values of a slider, joined into one animated PNG for a page that has no kernel."""

from io import BytesIO

from PIL import Image, ImageDraw, ImageFont

from fewlabel.report.style import BLACK, BLUE

STRIP = 34  # the height of the drawn slider, in pixels
COLOURS = 96  # one small palette for all frames keeps the file small
FIRST_FRAME, OTHER_FRAMES = 2500, 1000  # milliseconds


def _slider(width: int, caption: str, position: float) -> Image.Image:
    """A track with a knob at `position`, from 0 to 1, and the caption to its right."""
    strip = Image.new("RGB", (width, STRIP), "white")
    pen, left, right, middle = ImageDraw.Draw(strip), width // 2 - 180, width // 2, STRIP // 2
    pen.line([(left, middle), (right, middle)], fill="#bbbbbb", width=4)
    pen.circle((left + position * (right - left), middle), 7, fill=BLUE)
    pen.text((right + 20, middle), caption, fill=BLACK, font=ImageFont.load_default(16), anchor="lm")
    return strip


def animate(name: str, pictures: dict[float, bytes]) -> bytes:
    """`pictures` holds a PNG for each value of the slider `name`, in the order in which they play.

    A viewer that cannot play an animated PNG shows the first.
    """
    images = [Image.open(BytesIO(png)) for png in pictures.values()]
    width, height = max(each.width for each in images), max(each.height for each in images) + STRIP
    low, high = min(pictures), max(pictures)

    sheet = Image.new("RGB", (width, height * len(images)), "white")  # all frames, one under another
    for number, (value, image) in enumerate(zip(pictures, images, strict=True)):
        sheet.paste(image, (0, number * height))
        slider = _slider(width, f"{name} = {value:g}", (value - low) / (high - low or 1))
        sheet.paste(slider, (0, (number + 1) * height - STRIP))
    sheet = sheet.quantize(COLOURS, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)

    first, *others = (sheet.crop((0, top, width, top + height)) for top in range(0, sheet.height, height))
    file = BytesIO()
    first.save(file, "PNG", save_all=True, append_images=others, duration=[FIRST_FRAME] + [OTHER_FRAMES] * len(others))
    return file.getvalue()
