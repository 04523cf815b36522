# The sentences for the reasons that this paper's rules give. artifact/report/templates/wording.yaml explains the format.
macros: |
  {% macro mean(score, spec="z.2f") %}{{ score.value | fmt(spec) }}{% if score.has_interval %}
    ({{ score.low | fmt(spec) }} to {{ score.high | fmt(spec) }}){% endif %}{% endmacro %}
  {% macro tokens(search, place=none) %}{% set role, window = place or search.place %}{{ {
    "item": "the objects" if search.vision else "the items", "separator": "the separators",
    "separator_alone": "the separators, as the count before them", "both": "the items with their separators",
    "background": "the background", "scattered": "scattered background tokens"}[role] }}
    {%- if window == "paper" %} at the paper's depth{% elif window != "all" %}{% set ends = window[1:].split("-") | unique | list %}
    at layer{{ "s" if ends[1:] }} {{ ends | join(" to ") }}{% endif %}{% endmacro %}
cannot_count: 'The model does not do the task: on counts of two to {{ "five" if few else "nine" }} with the question {{ layout }}, it gives the right one a probability of {{ p | fmt }}, and {{ least | fmt("g") }} is needed.'
only_to_five: It is judged on counts up to five, as the model does not count six to nine.
patching_does_not_work: Even a whole list or image carries its count over by only {{ effect.value | fmt }}, so no part of one could show an effect of {{ least | fmt("g") }}.
countscope_reads_nothing:
  sentence: "CountScope reads no count from single tokens of this model: at best, in {{ tokens(search) }}, by {{ effect.value | fmt }} over its null."
  key: CountScope's effect is {{ effect.value | fmt }}
no_search: There are too few samples to look beyond the paper's place.
at_papers_place: That is the paper's place.
at_best_place: That is the best of {{ search.searched }} places, and not the paper's ({{ tokens(search, search.papers_place) }}).
best_place: "{{ tokens(search) }}"
context_and_question: Zeroing the context costs the right count {{ mean(zeroed[0]) }}, and zeroing the question {{ mean(zeroed[1]) }}. Swapping the context gives a CI of {{ mean(swapped[0]) }}, and swapping the question {{ mean(swapped[1]) }}.
context_swapped:
  sentence: Swapping in another context raises its count's probability by {{ mean(effect) }} over its null,
  key: &effect effect {{ effect.value | fmt }}
question_swapped:
  sentence: and swapping in its question by {{ mean(effect) }} over its null.
  key: *effect
neither_swap_works: Offline, neither reaches the answer.
items_zeroed: Zeroing the last item costs the right count {{ mean(last) }}, and zeroing another {{ mean(other) }}.
last_token_patched:
  sentence: Patching the last token of {{ tokens(search) }} from a longer list raises its count by {{ mean(effect) }} over its null.
  key: *effect
regions_decoded: On {{ grid }}×{{ grid }} tokens, CountScope reads the count with {{ mean(background) }} from the background and {{ mean(objects) }} from the objects.
region_effects:
  sentence: CountScope reads the count by {{ mean(objects) }} over its null from the objects, and by {{ mean(background) }} from as many tokens of the background ({{ "the last" if role == "background" else "scattered" }} ones).
  key: background {{ background.value | fmt }}, objects {{ objects.value | fmt }}
neither_region_works: Neither is an effect, so the measure is at its floor.
position_decoded: CountScope gives an item's own position a mean probability of {{ mean(p) }}.
last_token_carries_count: Yet in its own list the last token of {{ tokens(search) }} carries one.
position_effect:
  sentence: In {{ tokens(search) }}, CountScope gives a token's own position a probability of {{ p | fmt }}, which is {{ mean(effect) }} over its null.
  key: *effect
continued_ci: At k = 2 the CI is {{ mean(first) }} with the question first, and {{ mean(last) }} with it last.
count_continues:
  sentence: With the question first, patching {{ tokens(search) }} raises the continued count by {{ mean(effect) }} over its null.
  key: *effect
layouts_not_comparable: The two layouts cannot be compared.
question_last_at_ceiling: With the question last it is {{ mean(last) }}, at the ceiling, so none can be greater.
question_last:
  sentence: With the question last it is {{ mean(last) }}.
  key: question first {{ first.value | fmt }}, last {{ last.value | fmt }}
greatest_ci: At k = 2 the CI is {{ mean(larger) }} for a larger source, and {{ mean(smaller) }} for a smaller one.
longer_source:
  sentence: Patching {{ tokens(search) }} at the end from a longer list raises its count by {{ mean(effect) }} over its null.
  key: *effect
shorter_source:
  sentence: From a shorter one, the greatest count that remains rises by {{ mean(effect) }} over its null.
  key: *effect
grouped_decoded: In grouped lists, the last item gives its type's count {{ mean(of_type) }} and the total {{ mean(total) }}.
interrupted_decoded: After a gap, it gives the count of its type or its last group {{ mean(of_type) }}, and the total {{ mean(total) }}.
too_few_grouped_lists: There are too few lists in groups for one to be another's null. Use more.
type_counts:
  sentence: >-
    {% if lists == "grouped" %}In lists grouped by type, the last token of {{ tokens(search) }} gives its type's count by {{ mean(claimed) }} over its null, and the total by {{ mean(rival) }}.
    {% else %}After a gap, it gives its last group's count by {{ mean(claimed) }}, and its type's by {{ mean(rival) }}.{% endif %}
  key: >-
    {% if lists == "grouped" %}its type's count {{ claimed.value | fmt }}, the total{% else %}its last group {{ claimed.value | fmt }}, its type{% endif %} {{ rival.value | fmt }}
neither_is_read: Neither is read.
few_numbers_vary: Only {{ numbers }} of the nine numbers rise or fall with depth, so there is no staircase.
count_depths:
  sentence: 'The counts appear with the layers up to these patched: {% for n in layers %}{{ n }} at layer {{ layers[n] }}{{ ", " if not loop.last }}{% endfor %}. The rank correlation is {{ correlation | fmt }}.'
  key: rank correlation {{ correlation | fmt }}
too_few_counts_read: In {{ tokens(search) }} CountScope reads only {{ counts }} counts, and an order needs three.
counts_read_in: They are read in {{ tokens(search) }}.
shift_ci: Adding a difference of positions at the paper's depth gives a mean CI of {{ mean(ci) }}.
animal_shift_ci: On animals it gives {{ mean(ci) }}.
shift_effect:
  sentence: Adding the mean difference of two positions to {{ tokens(search) }} moves the reading by {{ mean(effect) }} over its null.
  key: *effect
animal_shift_effect:
  sentence: The fruits' difference moves an animal by {{ mean(effect) }} over its null.
  key: *effect
separator_drop: Copying the first separator to all costs the right count {{ mean(drop) }}.
separator_effect:
  sentence: With the last separator's states in every separator, the right count has a probability of {{ p | fmt }}. The first one's lower it by {{ mean(effect) }} over its null.
  key: *effect
any_copy_does_damage: So either copy does damage, whichever count it holds.
last_object_decoded: The last object gives the total {{ mean(five) }} of five objects, and {{ mean(eight) }} of eight.
last_object_effects:
  sentence: The last object with its ring gives the total by {{ mean(few) }} over its null for three to five objects, and by {{ mean(many) }} for seven to nine.
  key: up to five {{ few.value | fmt }}, beyond {{ many.value | fmt }}
nothing_to_lose: There is no signal to lose.
crowded_images:
  sentence: It counts {{ mean(bands, "z.0f") }} % of crowded images right when they are cut into bands, and {{ mean(steps, "z.0f") }} % with a chain of thought.
  key: '{{ bands.value | fmt(".0f") }} % with bands, {{ steps.value | fmt(".0f") }} % with steps'
floor_or_ceiling: Both are at the floor, or both at the ceiling.
