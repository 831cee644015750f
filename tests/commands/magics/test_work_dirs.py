"""A work dir of the user's own: `--files` replaces nobody's work, and each chat of a batch starts from a copy."""

import os
from pathlib import Path

import pytest

from agent_magics import UsageError
from agent_magics.sandbox import row_folders
from tests.support.chats import python

CHAT = "%%initiate_chat runner coder --max-turns 2 {}\nGo."


@pytest.fixture
def output_of(cell, server):
    def run(code, options=""):
        server.otherwise = lambda body: "Done." if "exitcode" in body["messages"][-1]["content"] else python(code)
        result = cell(CHAT.format(options))
        outputs = [chat.messages[2].code.output.strip() for chat in (result if isinstance(result, list) else [result])]
        return outputs if options else outputs[0]

    cell("%agent coder")
    return run


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


class TestFiles:
    READ = "print(open('data.csv').read())"

    @pytest.fixture(autouse=True)
    def runner(self, cell):
        write("data.csv", "first")
        cell("%agent runner --no-model --files data.csv --work-dir results")

    def test_our_untouched_copy_is_refreshed_in_a_later_kernel_too(self, output_of, new_kernel):
        assert output_of(self.READ) == "first"
        write("data.csv", "second")
        new_kernel("%agent coder\n%agent runner --no-model --files data.csv --work-dir results")
        assert output_of(self.READ) == "second"

    @pytest.mark.parametrize("is_copy", [False, True])
    def test_anything_else_is_refused_with_both_names(self, output_of, server, is_copy):
        if is_copy:
            output_of(self.READ)
        write("results/data.csv", "a week of work")
        calls = server.count
        with pytest.raises(UsageError, match=r"replace \S+results/data.csv with \S+data.csv.*Move or delete"):
            output_of(self.READ)
        assert Path("results/data.csv").read_text() == "a week of work" and server.count == calls

    def test_an_equal_file_is_no_obstacle(self, output_of):
        write("results/data.csv", "first")
        assert output_of(self.READ) == "first"

    def test_a_chat_that_goes_on_keeps_what_its_code_did(self, output_of):
        output_of("open('data.csv', 'w').write('cleaned')")
        assert output_of(self.READ, "--continue") == ["cleaned"]


class TestRows:
    LIST = "import os\nprint(sorted(n for n in os.listdir() if n != '.agent-magics-row'), open('src/a.py').read())"

    @pytest.fixture(autouse=True)
    def runner(self, cell):
        write("repo/src/a.py", "old"), write("repo/.env", "OPENAI_API_KEY=x"), write("repo/OAI_CONFIG_LIST", "[]")
        cell("%agent runner --no-model --work-dir repo")

    def test_each_starts_with_a_copy_less_keys_and_earlier_rows(self, output_of):
        code = self.LIST + "\nopen('src/a.py', 'w').write('new')"
        for _ in range(2):
            assert output_of(code, "--repeat 3 --jobs 1") == ["['src'] old"] * 3
        assert Path("repo/src/a.py").read_text() == "old"
        assert Path("repo/2/src/a.py").read_text() == Path("repo/2-earlier-1/src/a.py").read_text() == "new"

    def test_a_folder_of_the_users_with_a_rows_name_is_left_alone(self, output_of, server):
        write("repo/1/mine.txt", "mine")
        with pytest.raises(UsageError, match=r"repo/1, which is there already. Move"):
            output_of(self.LIST, "--repeat 2")
        assert os.listdir("repo/1") == ["mine.txt"] and not server.count

    def test_a_folder_past_the_size_is_refused_before_any_copy(self, output_of):
        with open("repo/large.bin", "wb") as file:
            file.truncate(row_folders.MOST_BYTES // 2)
        with pytest.raises(UsageError, match=r"too large for 3 copies.*2 GB in all. Name a smaller"):
            output_of(self.LIST, "--repeat 3")
        assert not Path("repo/0").exists()
