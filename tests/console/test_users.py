"""Finding a customer, and forgetting them."""

from tests.console.client import field, words
from tests.fakes import assistant, user

ALLERGY = "I am allergic to peanuts."


def test_a_user_is_found_by_part_of_the_name_and_a_session_by_its_text(console):
    for id, name in enumerate(("ليلى حداد", "لیلی کریمی", "Sara.Khan")):
        console.memory.session(f"s{id}", user=name).append(user("Hello"))
    console.memory.session("s0", user="ليلى حداد").append(assistant("Filler. " * 90 + "Ticket ٤٤٧١ is open."))
    for typed in ("ليلى", "لیلی"):
        said = console.read("users", q=typed)
        assert "حداد" in said and "کریمی" in said and "Khan" not in said
    assert "Sara.Khan" in console.read("users", q="KHA")
    said = console.read("sessions", q="ticket 4471")
    assert "Ticket ٤٤٧١ is open." in said and "کریمی" not in said


def test_a_fact_is_forgotten_a_session_deleted_and_a_user_erased(open_console, store_settings):
    console = open_console(**store_settings, recall="user")
    memory = console.memory
    for id, name, text in (("a", "sara", ALLERGY), ("b", "sara", "I live in Dubai."), ("c", "omid", ALLERGY)):
        memory.session(id, user=name).append(user(text))
    memory.facts.add("I prefer tea.", user="sara", security="hr")

    def facts(name):
        return {fact.text for fact in memory.facts.list(user=name)}

    page = console.get("user", name="sara")
    assert all(text in words(page) for text in (ALLERGY, "I live in Dubai.", "I prefer tea."))
    assert "is forgotten" in words(console.post("user/forget?name=sara", fact=field(page, "fact")))
    assert facts("sara") == {"I live in Dubai.", "I prefer tea."}
    assert "Dubai" not in words(console.post("session/delete?id=b"))
    assert "is erased" in words(console.post("user?name=sara"))
    assert (facts("sara"), facts("omid")) == (set(), {ALLERGY})
    assert [one.id for one in memory.sessions.list()] == ["c"]


def test_erasing_needs_a_name(console):
    console.memory.session("s").append(user("Hello"))
    assert console.post("user").status_code == 400 and console.memory.sessions.list()
