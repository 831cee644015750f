"""--attach: the names, pages and sizes of pictures, and files that are never sent."""

import io
import warnings
from pathlib import Path

import numpy
import PIL.Image
import pytest

from agent_magics import UsageError, load, replay
from agent_magics.core import limits, pictures
from agent_magics.core.messages import Attached
from agent_magics.display.cards import message_card
from agent_magics.tools.search import attachments

TALK = "%%initiate_chat me bot --max-turns 1"


def plain(colour):
    return PIL.Image.new("RGB", (8, 8), colour)


def attached(name):
    return [PIL.Image.open(io.BytesIO(one.data)) for one in attachments.from_paths(name, print).pictures]


@pytest.fixture
def talk(cell):
    cell("%agent me --no-model\n%agent bot")
    plain("red").save("a.jpg")
    plain("blue").save("b.jpg")
    return lambda files, text="Which is b.jpg?": cell(f"{TALK} --attach {files}\n{text}")


def test_the_model_gets_each_name_before_its_picture(talk, server):
    talk("a.jpg,b.jpg")
    assert server.seen() == "Which is b.jpg?\nThe picture a.jpg:\n<picture>\nThe picture b.jpg:\n<picture>"


def test_the_card_of_a_saved_chat_has_each_name_before_its_picture(talk):
    card = message_card(load(talk("a.jpg,b.jpg", "Look.").save("chat.json"))[0].messages[0]).html
    assert [("a.jpg" in piece, "b.jpg" in piece) for piece in card.split("<img")[:2]] == [(True, False), (False, True)]


def test_namesakes_go_by_their_folders(talk, server):
    for folder, colour in (("may", "red"), ("june", "blue")):
        Path(folder).mkdir()
        plain(colour).save(f"{folder}/a.png")
    talk("may/a.png,june/a.png")
    assert server.seen().endswith("may/a.png:\n<picture>\nThe picture june/a.png:\n<picture>")


def test_a_chat_with_named_pictures_replays(talk):
    replay(talk("a.jpg,b.jpg").save("chat.json"))
    assert talk("a.jpg,b.jpg").messages[1].replayed


@pytest.fixture
def recorded_without_names(talk, monkeypatch):
    unnamed = Attached(attachments.from_paths("a.jpg", print).pictures)
    with monkeypatch.context() as earlier:
        earlier.setattr(attachments, "from_paths", lambda *given: unnamed)
        replay(talk("a.jpg").save("chat.json"))


def test_a_chat_that_was_recorded_without_names_replays(talk, recorded_without_names):
    assert talk("a.jpg").messages[1].replayed


def test_a_picture_that_such_a_recording_lacks_has_its_name(talk, recorded_without_names, server):
    talk("b.jpg")
    assert "The picture b.jpg:" in server.seen()


def test_every_page_of_a_tiff_is_sent():
    plain("red").save("a.tif", save_all=True, append_images=[plain("lime"), plain("blue")])
    assert [page.getpixel((0, 0)) for page in attached("a.tif")] == [(255, 0, 0), (0, 255, 0), (0, 0, 255)]


def test_a_tiff_of_several_pages_is_refused_where_one_picture_fits():
    plain("red").save("a.tif", save_all=True, append_images=[plain("blue")])
    with pytest.raises(UsageError, match=r"has 2 pages.*--attach"):
        pictures.from_file(Path("a.tif"))


def test_an_animation_gets_a_note(capsys):
    plain("red").save("a.gif", save_all=True, append_images=[plain("blue")])
    attached("a.gif")
    assert "only its first frame" in capsys.readouterr().out


@pytest.mark.parametrize("odd", [numpy.nan, numpy.inf])
def test_a_float_tiff_with_a_value_that_is_no_number(odd):
    PIL.Image.fromarray(numpy.array([[odd, 1, 2, 6]], "float32")).save("a.tif")
    assert numpy.asarray(attached("a.tif")[0].convert("L")).tolist() == [[255, 0, 51, 255]]


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
def test_a_large_picture_is_whole_and_upright(name):
    image, turned = PIL.Image.new("L", (7001, 1000), 0), PIL.Image.Exif()
    image.paste(200, (3500, 0, 7001, 1000))
    turned[0x0112] = 6
    image.save(name, exif=turned)
    levels = numpy.asarray(attached(name)[0].convert("L"))
    assert (levels[:700].max(), levels[-700:].min()) == (0, 200)


def test_a_photo_of_108_megapixels_raises_no_warning():
    PIL.Image.new("L", (12000, 9000)).save("a.jpg")
    with warnings.catch_warnings(action="error"):
        assert attached("a.jpg")[0].size == (1568, 1176)


def test_a_progressive_jpeg_in_full_colour_has_a_lower_limit(monkeypatch):
    monkeypatch.setattr(limits, "PHOTO_FILE_PIXELS", 66)
    plain("red").save("usual.jpg", progressive=True)
    plain("red").save("full.jpg", progressive=True, subsampling=0)
    assert attached("usual.jpg")[0].size == (8, 8)
    with pytest.raises(UsageError, match="over 44 pixels, the limit for this progressive JPEG"):
        attached("full.jpg")


def test_a_picture_with_too_many_pixels_is_refused():
    PIL.Image.new("1", (12000, 11000)).save("a.png")
    with pytest.raises(UsageError, match=f"over {limits.PHOTO_FILE_PIXELS:,} pixels"):
        attached("a.png")


@pytest.mark.parametrize(("count", "is_noted"), [(20, False), (25, True)])
@pytest.mark.parametrize("way", ["files", "values"])
def test_more_pictures_than_a_model_is_sent_get_a_note(talk, cell, capsys, way, count, is_noted):
    cell.ns["images"] = images = [plain((level, 0, 0)) for level in range(count)]
    images[0].save("a.tif", save_all=True, append_images=images[1:])
    talk("a.tif") if way == "files" else cell(f"{TALK}\n{{{{images}}}}")
    assert ("bot is sent only the last 20" in capsys.readouterr().err) == is_noted


@pytest.mark.parametrize("name", [".env", "OAI_CONFIG_LIST", "link.txt"])
def test_a_key_file_is_refused(talk, name):
    for key_file in (".env", "OAI_CONFIG_LIST"):
        Path(key_file).write_text("A=b")
    Path("link.txt").symlink_to(".env")
    with pytest.raises(UsageError, match=r"named like a file of keys.*Copy the part"):
        talk(name)


def test_an_uploaded_key_file_is_refused():
    with pytest.raises(UsageError, match="named like a file of keys"):
        attachments.from_upload(".env", b"A=b", print)
