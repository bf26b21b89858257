from shapegraph.text import printable


def test_names_in_any_script_stay_and_control_characters_do_not():
    name = "六角\u3000ボルト M6\u00a0mm پیچ\u200cبر"
    assert printable(name) == name
    assert printable("a\n\x1b\u2028\u202e\udcff") == r"a\n\x1b\u2028\u202e\udcff"
