"""Tables as people save them give the clean result, or a message that names the cause."""

import numpy as np
import pytest

from offenv.core.errors import InputError
from offenv.logs import limits
from offenv.logs.formats import records
from offenv.logs.read import read_logs

HEADER = "episode,obs_0,obs_1,action_0,reward,terminated"
BODY = ["0,0.5,1.25,-1.5,0.1,false", "0,1.5,2.25,0.5,0.2,true", "0,2.5,3.25,,,", "1,7.5,8.5,1.5,0.3,false"]
CLEAN = "\n".join([HEADER, *BODY])


def each_line(change):
    return "\n".join(change(number, line) for number, line in enumerate(CLEAN.split("\n")))


SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "header case and spaces": CLEAN.replace(HEADER, "Episode, Obs 0, OBS_1 ,Action 0,Reward,Terminated"),
    "savetxt header": "# " + CLEAN,
    "title": 'Bench 3, the "good" runs\n\n' + CLEAN,
    "title with one quote": '"Bench 3\n' + CLEAN,
    "title with CRLF": ("Bench 3\n\n" + CLEAN).replace("\n", "\r\n"),
    "padded title": "Bench 3,,,,,\nrate,100,,,,\n,,,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,\n  \n,,\n"),
    "yes and no": CLEAN.replace("true", "Yes").replace("false", "no"),
    "capitals": CLEAN.upper(),
    "ones and zeros": CLEAN.replace("true", "1.0").replace("false", "0"),
    "names as text": CLEAN.replace("\n0,", "\nmorning,").replace("\n1,", "\nevening,"),
    "index column": each_line(lambda number, line: f"{number - 1 if number else ''},{line}"),
    "trailing delimiter": each_line(lambda number, line: line + ","),
    "quoted": each_line(lambda number, line: '"' + line.replace(",", '","') + '"'),
    "quoted decimal commas": each_line(
        lambda _, line: '"' + line.replace(",", '","').replace(".", ",") + '"'
    ),
    "spaces after commas": CLEAN.replace(",", ", "),
    "NaN on the closing row": CLEAN.replace(",,,", ",NaN,nan,NA"),
    "spaces": each_line(lambda _, line: "  ".join(cell or "nan" for cell in line.split(",")) + " "),
    "savetxt with spaces": "# " + each_line(lambda _, line: " ".join(c or "nan" for c in line.split(","))),
    "typographic minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "Markdown fence": f"```csv\n{CLEAN}\n```\n",
    "bars": CLEAN.replace(",", "|"),
    "units row": CLEAN.replace(HEADER, HEADER + "\n,m,m/s^2,[N m],1/s,-"),
    "row of groups": "run,obs,obs,action,,\n" + CLEAN,
    "repeated header": CLEAN.replace(BODY[3], f"\ufeff{HEADER}\n{BODY[3]}"),
    "comments": "# as: episode, obs_0, action_0\n"
    + CLEAN.replace("\n0,1.5", "\n#gust\n# a,b,c,d,e,f\n0,1.5")
    + "\n# end",
    "title that names the columns": "Each obs and action of one run\n" + CLEAN,
    "trailing delimiter below the header": each_line(lambda number, line: line + "," if number else line),
    "trailing delimiter in the header": CLEAN.replace(HEADER, HEADER + ","),
    "notes": each_line(lambda number, line: line + (',"so, so\nwindy"' if number else ",notes")),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
@pytest.mark.filterwarnings("error")
def test_same_result_as_the_clean_table(write, text):
    first, second = read_logs(write(text))
    assert first.observations.tolist() == [[0.5, 1.25], [1.5, 2.25], [2.5, 3.25]]
    assert first.actions.tolist() == [[-1.5], [0.5]]
    assert first.rewards.tolist() == [0.1, 0.2]
    assert first.terminations.tolist() == [False, True]
    assert second.observations.tolist() == [[7.5, 8.5], [7.5, 8.5]]
    assert second.terminations.tolist() == [False]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["obs,action", "1,2", "3 m,4"], r"log.csv, row 3, column 'obs': '3 m' is not a number"),
        (["Title", "obs,action", "", " ", "1,2", " ", "x,4", " "], r"row 7, column 'obs'"),
        (["obs,action", "1,2", "action,obs", "1,2"], r"row 3, column 'obs'"),
        (["obs,action", '"[1, 2]",2', "3,4"], r"row 3, column 'obs': '3' is not a list"),
        (["obs,action", '"[1, 2]",2', '"[1]",4'], r"row 3, column 'obs': 1 values"),
        (["obs,action", '"[1, x]",2'], r"row 2, column 'obs': 'x' is not a number"),
        (["obs,action", "[1 2 ... 8 9],2"], r"printed with '...'"),
        (["obs,action", "(1.5),2"], r"is not a number"),
        (["version https://git-lfs.github.com/spec/v1", "size 12"], "Git LFS pointer"),
        (["obs,action", '"1,234",2', '"5,678",2'], r"row 2, column 'obs': '1,234' is ambiguous"),
        (["obs;action", "1.234;2", "5;2"], r"'1.234' is ambiguous"),
        (["obs;action", "1.234;2,5"], r"has a comma, but .* has a point"),
        (["obs;action", "12.34,5;2"], r"'12.34,5' is not a number"),
        (["obs;action", "1 234,5;2"], r"'1 234,5' is not a number"),  # it may be two
        (["obs;action", "1,234.5;2", "1,234;2"], r"has a comma, but .* has a point"),
        (["obs,action", "1,2", ",4", ",5"], r"row 3, column 'obs' is empty"),
        (["obs,action", "inf,2"], r"row 2, column 'obs' is infinite"),
        (["obs,action,terminated", "1,2,maybe"], r"row 2, column 'terminated': 'maybe' should be true"),
        (["obs,action,reward", "1,2,3", "4,5", "6,7,8"], r"row 3: 2 cells, but the header has 3"),
        (["obs,action", "1,5,2,5", "1,5,2,5"], r"row 2: 4 cells, but the header has 2"),
        (["obs,action,note", '1,2,"open', "3,4,b", "5,6,c"], r"row 2, cell 3: a quote opens"),
        (["-1,2", "obs,action", "3,4"], "row 1 looks like data, but is above the header"),
        (["obs,action"], "a header but no rows"),
        ([""], "empty or has no header"),
        (["1e-3,2", "3,4"], "empty or has no header"),
        (['"obs" "action"', '"1" 0.5 1.5'], "row 2: 3 cells, but the header has 2"),
        (["obs action", "0.5D+00 1.5D+00"], r"'0.5D\+00' is not a number"),
        (["episode,obs,action", "1,0,0", "1.0,1,1"], r"row 3, column 'episode': '1.0' is nearly '1'"),
        (["episode,obs,action", "01,0,0", "1,1,1"], r"row 3, column 'episode': '1' is nearly '01'"),
        (["obs:action", "1:2"], "separated by commas"),
        (["obs,action", "1,2", "\0\0\0", "3,4"], "row 3: 1 cells"),
    ],
)
def test_message_names_the_cause(write, lines, message):
    with pytest.raises(InputError, match=message) as caught:
        read_logs(write(*lines))
    assert "\n" not in str(caught.value)


def test_one_clear_number_settles_the_decimal_mark(write):
    (episode,) = read_logs(write("obs;action", "1,234;0,125"))
    assert (episode.observations[0, 0], episode.actions[0, 0]) == (1.234, 0.125)


@pytest.mark.parametrize("number", ["-1,234,567.5", "-1.234.567,5", "-1\xa0234\xa0567,5", "-1'234'567.5"])
def test_thousands_separators_that_can_be_nothing_else(write, number):
    (episode,) = read_logs(write("obs;action", f"{number};2", "7;"))
    assert episode.observations.tolist() == [[-1234567.5], [7]]


@pytest.mark.parametrize(
    "lines", [["obs action", "1.5E+00 2E-01", "3E+00 4E+00"], ["obs,action", "1.5,0.2  # a gust", "3,4"]]
)
def test_capital_exponents_and_a_comment_after_a_row(write, lines):
    (episode,) = read_logs(write(*lines))
    assert (episode.observations[:2, 0].tolist(), episode.actions[:, 0].tolist()) == ([1.5, 3], [0.2, 4])


def test_both_spellings_of_an_accent_are_one_name(write):
    (episode,) = read_logs(write("episode,obs,action", "zo\u00eb,1,0", "zoe\u0308,2,0"))
    assert len(episode) == 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("name", ["café", "Größe 5 µm, 20°", "€"])
@pytest.mark.parametrize("rows", [1, 2000])
def test_encodings(write, encoding, name, rows):
    path = write("é,u,policy", *[f'1,2,"{name}"'] * rows, encoding=encoding)
    (episode,) = read_logs(path, observation="é", action="u")
    assert (episode.policy, len(episode)) == (name, rows)


@pytest.mark.parametrize(
    "spell",
    [
        lambda values: f'"{values}"',
        lambda values: f'"{tuple(values)}"',
        lambda values: f'"{list(np.array(values))}"',
        lambda values: f'"{np.array(values, np.float32)!r}"',
        lambda values: f'"{np.array2string(np.array(values), max_line_width=12)}"',
        str,
    ],
)
def test_lists_in_cells(write, spell):
    rows = [[1.5, -2.0, 0.25], [4.0, 5.0, 6.125]]
    path = write("obs,action", f"{spell(rows[0])},{spell([7.0, 8.0])}", f"{spell(rows[1])},")
    (episode,) = read_logs(path)
    assert (episode.observations.tolist(), episode.actions.tolist()) == (rows, [[7, 8]])
    chosen = read_logs(path, observation=["obs_2", "obs_0"], action="action_1")[0]
    assert (chosen.observations.tolist(), chosen.actions.tolist()) == ([[0.25, 1.5], [6.125, 4]], [[8]])


def test_rows_keep_their_numbers_across_blocks(write, monkeypatch):
    monkeypatch.setattr(records, "_CELLS_AT_ONCE", 1)
    lines = ["obs,action", *(f"{row},1" if row % 7 else " " for row in range(2, 500))]
    (episode,) = read_logs(write(*lines))
    np.testing.assert_array_equal(episode.observations[:-1, 0], [row for row in range(2, 500) if row % 7])
    with pytest.raises(InputError, match="row 500, column 'action'"):
        read_logs(write(*lines, "1,x"))


@pytest.mark.parametrize("what", ["rows", "numbers", "columns", "bytes"])
def test_limits(write, monkeypatch, what):
    monkeypatch.setitem(limits.LIMITS, what, 3)
    with pytest.raises(InputError, match=f"limit of 3 {what}"):
        read_logs(write(CLEAN))


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ("First", "is nearly 'first'"),
        ("first.", "is nearly 'first'"),
        ("first\0", "is nearly 'first'"),
        ("\x1b[1mfirst\x1b[0m", "is nearly 'first'"),
        ("Total", "sums up the others"),
    ],
)
def test_a_label_that_would_make_one_more_episode(write, label, message):
    with pytest.raises(InputError, match=f"row 4, column 'episode'.*{message}"):
        read_logs(write("episode,obs,action", "first,1,1", "first,2,1", f"{label},3,2"))
