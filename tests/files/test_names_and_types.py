import pytest

from turnkeep.core.files import file_name, media_type


@pytest.mark.parametrize(
    ("given", "name", "start", "found"),
    [
        (" Image/JPG ", None, b"", "image/jpeg"),
        ("png", None, b"", "image/png"),
        (".PDF", None, b"", "application/pdf"),
        ("text/plain; charset=utf-8", "a.md", b"", "text/plain"),
        (None, "REPORT.PDF", b"", "application/pdf"),
        ("application/octet-stream", "a.csv", b"", "text/csv"),
        ("application/x-www-form-urlencoded", "a.txt", b"", "text/plain"),
        ("application/vnd.ms-excel", "a.csv", b"", "text/csv"),
        ("application/vnd.ms-excel", "a.xls", b"", "application/vnd.ms-excel"),
        ("image/png", "a.png", b"\xff\xd8\xff\xe0", "image/jpeg"),
        ("", None, b"RIFF\n\0\0\0WEBP", "image/webp"),
        ("", "a.unheard-of", b"", "application/octet-stream"),
    ],
)
def test_a_media_type_is_taken_as_people_give_it(given, name, start, found):
    assert media_type(given, name, start) == found


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("../../etc/passwd", "passwd"),
        ("C:\\fakepath\\Gru\u0308ße.png ", "Grüße.png"),
        ("a\r\nb\x1b.txt", "ab.txt"),
        ("photo\u202egnp.exe", "photognp.exe"),
        ("..", None),
        (" ", None),
    ],
)
def test_a_name_is_no_path_and_hides_nothing(given, name):
    assert file_name(given) == name
