"""Made-up descriptions of passers-by, of the lengths and forms that people write.

What they all share says nothing about anyone, so their mean vector is taken from each query's.
"""

import random

COUNT = 96
COLOURS = 3 * ["black", "white"] + 2 * ["grey", "blue", "dark", "red"]
COLOURS += ["green", "yellow", "brown", "pink", "purple", "orange", "light blue", "striped"]
PLAIN_COLOURS = ["black", "black", "dark", "blue", "grey", "white", "brown", "khaki"]
TOPS = ["t-shirt", "shirt", "short sleeved shirt", "top", "jacket", "coat", "sweater", "shirt with a print on it"]
BOTTOMS = ["pants", "trousers", "jeans", "shorts", "shorts", "skirt"]
SHOES = ["shoes", "sneakers", "sandals", "boots"]
THINGS = ["backpack", "bag", "bag over one shoulder", "handbag", "umbrella", "object in one hand"]
HAIR = ["short dark hair", "long black hair", "dark hair and glasses", "brown hair", "a hat", "short hair"]
PEOPLE = [("man", "He"), ("woman", "She"), ("young man", "He"), ("girl", "She"), ("person", "This person")]
FORMS = [
    "The {person} is wearing a {top}, {bottom} and {shoes}. {they} is carrying a {thing}.",
    "A {person} with {hair} is wearing a {top} and {bottom}. {they} has a {thing} and {shoes}.",
    "A {person} wearing a {top}, a pair of {bottom} and a pair of {shoes}.",
    "This {person} has {hair}. {they} wears a {top} with {bottom} and {shoes}, and is walking away with a {thing}.",
    "A {person} in a {top} and {bottom} walks along with a {thing}.",
    "{top}, {bottom}, {thing}",
]


def usual_descriptions() -> list[str]:
    choose = random.Random(0).choice

    def one(form: str) -> str:
        person, they = choose(PEOPLE)
        bottom, shoes, thing = (f"{choose(PLAIN_COLOURS)} {choose(each)}" for each in (BOTTOMS, SHOES, THINGS))
        top = f"{choose(COLOURS)} {choose(TOPS)}"
        return form.format(
            person=person, they=they, hair=choose(HAIR), top=top, bottom=bottom, shoes=shoes, thing=thing
        )

    return [one(FORMS[number % len(FORMS)]) for number in range(COUNT)]
