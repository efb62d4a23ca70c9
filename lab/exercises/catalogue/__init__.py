"""The course's exercises, by name, from every file here. Their starters are in the notebooks."""

from importlib import import_module
from pkgutil import iter_modules

from lab.exercises.grader import Exercise

_FOUND = [
    exercise
    for topic in iter_modules(__path__)
    for exercise in vars(import_module(f"{__name__}.{topic.name}")).values()
    if isinstance(exercise, Exercise)
]
EXERCISES = {exercise.name: exercise for exercise in sorted(_FOUND, key=lambda each: each.name)}
