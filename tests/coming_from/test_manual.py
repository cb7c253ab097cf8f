from support.listings import manual


def test_the_manual_is_made_from_the_tables():
    assert manual.PAGE.read_text() == manual.text(), (
        "run `python -m support.listings.manual` in tests/"
    )
