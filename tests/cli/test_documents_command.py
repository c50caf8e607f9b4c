import shutil
from pathlib import Path

SAMPLES = Path(__file__).parents[1] / "documents/readers/samples"


def test_a_folder_gives_its_documents_and_names_all_that_is_left_out(cli, tmp_path):
    folder = tmp_path / "kb"
    for name in ("sub/a.CSV", "photo.png", ".notes.md", ".git/c.md", "~$plan.pptx"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("City,Fee\nFez,3")
    (folder / "link.md").symlink_to(folder / ".notes.md")
    (folder / "linked").symlink_to(folder / "sub")
    shutil.copy(SAMPLES / "plan.pptx", folder)
    result = cli("docs", "add", "kb")
    assert (result.code, result.out) == (0, "Added 2 documents, 1 with warnings, 6 left out.\n")
    for name in ("photo.png", ".notes.md", ".git", "~$plan.pptx", "link.md", "linked"):
        assert f"left out kb/{name}: it" in result.err
    assert "kb/plan.pptx: hidden slides were left out" in result.err
    assert [one["name"] for one in cli("docs", "list", "--json").json] == ["kb/plan.pptx", "kb/sub/a.CSV"]
