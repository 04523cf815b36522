# The sentences for the reasons that this paper's rules give. report/templates/wording.yaml explains the format.
macros: |
  {% macro terms() %}“Patching” copies the hidden states of some tokens from one prompt, the “source”, into another.
    “CountScope” is the paper's way to read a count from a token. It patches that token into a list of one item, or a
    blank image, and takes the model's answer. The paper's “causal influence” (CI) is the mean of how much a patch
    raises the probability of the predicted answer and how much it lowers that of the original answer. A patch that only
    destroys the answer can score up to 0.5 on it. Our tests therefore subtract a “control”, which is the same patch
    from a source with another count. Ranges in brackets are 95 % intervals, and layers count from 0, as in the
    paper.{% endmacro %}
  {% macro mean(score, spec="z.2f") %}{{ score.value | fmt(spec) }}{% if score.has_interval %}
    ({{ score.low | fmt(spec) }} to {{ score.high | fmt(spec) }}){% endif %}{% endmacro %}
  {% macro tokens(search, place=none) %}{% set role, window = place or search.place %}{{ {
    "item": "the objects" if search.vision else "the items", "separator": "the separators",
    "separator_alone": "the separators (each scored for the item before it)", "both": "the items with their separators",
    "background": "the background", "scattered": "scattered background tokens"}[role] }}
    {%- if window == "paper" %} at the paper's depth{% elif window != "all" %}
    {% set ends = window[1:].split("-") | unique | list %}
    at layer{{ "s" if ends[1:] }} {{ ends | join(" to ") }}{% endif %}{% endmacro %}
  {% macro carriers(search) %}the {{ "background tokens" if search.vision else "commas" }}{% endmacro %}

# Why a claim cannot be tested, and where it was tested.
cannot_count: The model does not do the task. When it counts two to {{ "five" if few else "nine" }} things with the
  question {{ layout }}, it gives the correct count a probability of only {{ p | fmt }}, and the test requires
  {{ least | fmt("g") }}.
only_to_five: Only counts up to five were tested, because the model cannot count six to nine.
patching_does_not_work: Even patching in a whole list or image raises the probability of its count by only
  {{ effect.value | fmt }}, so no part of one could show the required effect of {{ least | fmt("g") }}.
countscope_reads_nothing:
  sentence: CountScope cannot read a count reliably from any single token of this model. It does best in
    {{ tokens(search) }}, where the count's probability is only {{ effect.value | fmt }} above the control.
  key: The paper's decoding method, CountScope, cannot read a count reliably from any token of this model.
no_search: There are too few samples to search beyond the paper's tokens and layers, so the claim cannot fail.
at_papers_place: These are the paper's tokens and layers.
at_best_place: That is the best of the {{ search.searched }} combinations of tokens and layers that we searched. It is
  not the paper's, which is {{ tokens(search, search.papers_place) }}.
best_place: "{{ tokens(search) }}"

# What is true instead, if a claim about items passes its test only in other tokens.
total_held_by: the last of {{ carriers(search) }} holds the total
position_held_by: "{{ carriers(search) }} hold the position"
greatest_held_by: the answer is the greatest count that {{ carriers(search) }} hold
shift_works_in: the shift works in {{ carriers(search) }}

# The paper's tests, in the order of the claims.
context_and_question: Zeroing the list or image lowers the correct count's probability by {{ mean(zeroed[0]) }}, and
  zeroing the question by {{ mean(zeroed[1]) }}. Patching in another prompt's list or image has a causal influence (CI)
  of {{ mean(swapped[0]) }}, and patching in its question has a CI of {{ mean(swapped[1]) }}.
items_zeroed: Zeroing the last item lowers the correct count's probability by {{ mean(last) }}, and zeroing another item
  by {{ mean(other) }}.
regions_decoded: In images of {{ grid }}×{{ grid }} tokens, CountScope gives the correct count a probability of
  {{ mean(background) }} when it reads the background, and {{ mean(objects) }} when it reads the objects.
position_decoded: When CountScope reads an item, it gives that item's position a mean probability of {{ mean(p) }}.
continued_ci: When the source's last two items replace the first two of another prompt, the causal influence (CI) toward
  the continued count is {{ mean(first) }} with the question first, and {{ mean(last) }} with the question last.
greatest_ci: When the source's last two items replace the last two of another prompt, the causal influence (CI) toward
  the greatest count is {{ mean(larger) }} if the source has the larger count, and {{ mean(smaller) }} if it has the
  smaller.
grouped_decoded: When items are grouped by type, CountScope reads the count of the last item's type with a probability
  of {{ mean(of_type) }}, and the total with {{ mean(total) }}.
interrupted_decoded: When another type interrupts, it reads the count of the type or of its last group with a
  probability of {{ mean(of_type) }}, and the total with {{ mean(total) }}.
few_numbers_vary: Only {{ numbers }} of the nine counts change in probability as more layers are patched, which is too
  few to show an order.
shift_ci: Adding the difference of two positions' states at the paper's depth has a mean causal influence (CI) of
  {{ mean(ci) }}.
animal_shift_ci: When the difference from lists of fruits is added to a list of animals, the CI is {{ mean(ci) }}.
separator_drop: Copying the first separator's states to every separator lowers the correct count's probability by
  {{ mean(drop) }}.
last_object_decoded: CountScope reads the total from the last object with a probability of {{ mean(five) }} for five
  objects, and {{ mean(eight) }} for eight.

# Our tests, in the order of the claims. The control is the same patch from a source that has another count.
context_swapped:
  sentence: Patching in the whole list or image from another prompt raises the probability of that prompt's count by
    {{ mean(effect) }} above the control.
  key: Patching in another prompt's list or image raises the probability of its count by {{ effect.value | fmt }}.
question_swapped:
  sentence: Patching in that prompt's question changes it by {{ mean(effect) }}.
  key: Patching in its question changes it by {{ effect.value | fmt }}.
neither_swap_works:
  sentence: Neither patch affects the answer when all other tokens keep their unpatched states, so they cannot be
    compared.
  key: Neither patch has an effect.
last_token_patched:
  sentence: Replacing the last of {{ tokens(search) }} with that of a longer list raises the probability of the longer
    list's count by {{ mean(effect) }} above the control.
  key: Replacing the last of {{ tokens(search) }} with that of a longer list raises the probability of that list's count
    by {{ effect.value | fmt }}.
region_effects:
  sentence: When CountScope reads the objects, the probability of the correct count is {{ mean(objects) }} above the
    control. When it reads equally many background tokens ({{ "the last" if role == "background" else "scattered" }}
    ones), it is {{ mean(background) }} above.
  key: Reading the background raises the correct count's probability by {{ background.value | fmt }}, and reading the
    objects by {{ objects.value | fmt }}.
neither_region_works:
  sentence: Both effects are too small to be compared.
  key: Both effects are too small to be compared.
last_token_carries_count: Yet patching between lists shows that the last of {{ tokens(search) }} carries a count.
position_effect:
  sentence: When CountScope reads one of {{ tokens(search) }}, it gives that token's position in the list a probability
    of {{ p | fmt }}, which is {{ mean(effect) }} above the control.
  key: Reading one of {{ tokens(search) }} raises the probability of its position by {{ effect.value | fmt }}.
count_continues:
  sentence: We patched {{ tokens(search) }} from the end of one list or image into the start of another, with the
    question first. That raises the probability of the count that continues from the first into the second by
    {{ mean(effect) }} above the control.
  key: With the question first, patching {{ tokens(search) }} raises the probability of the continued count by
    {{ effect.value | fmt }}.
layouts_not_comparable: This cannot be compared with prompts that have the question last.
question_last_at_ceiling: With the question last the effect is {{ mean(last) }}, which is too near 1 for the effect with
  the question first to exceed it.
question_last:
  sentence: With the question last the effect is {{ mean(last) }}, against {{ first.value | fmt }} with it first.
  key: With the question last it rises by {{ last.value | fmt }}.
longer_source:
  sentence: Replacing the last of {{ tokens(search) }} with those from a source with a larger count raises that count's
    probability by {{ mean(effect) }} above the control.
  key: Patching {{ tokens(search) }} from a source with a larger count raises that count's probability by
    {{ effect.value | fmt }}.
shorter_source:
  sentence: If the source has a smaller count, the claim predicts the greatest count among the unpatched tokens. Its
    probability rises by {{ mean(effect) }}.
  key: With a smaller source, that of the greatest unpatched count rises by {{ effect.value | fmt }}.
too_few_grouped_lists: There are too few lists with several types for one to serve as another's control. Use more
  samples.
type_counts:
  sentence: >-
    {% if lists == "grouped" %}When items are grouped by type, as in “apple, apple, fig, fig, fig”, reading the last of
    {{ tokens(search) }} with CountScope changes the probability of the last type's count by {{ mean(claimed) }}, and
    that of the total by {{ mean(rival) }}.
    {% else %}When another type interrupts, as in “fig, fig, apple, apple, fig”, it changes the probability of the
    last group's count by {{ mean(claimed) }}, and that of the whole type's count by {{ mean(rival) }}.{% endif %}
  key: >-
    {% if lists == "grouped" %}Reading the last of {{ tokens(search) }} changes the probability of its type's count by
    {{ claimed.value | fmt }}, and that of the total by {{ rival.value | fmt }}.
    {% else %}After a gap, the changes are {{ claimed.value | fmt }} for a restarted count and {{ rival.value | fmt }}
    for a continued one.{% endif %}
neither_is_read: Both of those effects are too small to be compared.
too_few_counts_read: In {{ tokens(search) }}, CountScope can read only {{ counts }} of the counts, and testing their
  order requires three.
counts_read_in: The counts are read in {{ tokens(search) }}.
shift_effect:
  sentence: We took the mean difference between the hidden states at two positions, and added it to one of
    {{ tokens(search) }} at the earlier position. That raises the probability that CountScope reads the later position
    by {{ mean(effect) }} above the control.
  key: Adding the difference to {{ tokens(search) }} raises the probability of the shifted count by
    {{ effect.value | fmt }}.
animal_shift_effect:
  sentence: Adding the difference from lists of fruits to a list of animals raises it by {{ mean(effect) }}.
  key: On another type of item it rises by {{ effect.value | fmt }}.
separator_effect:
  sentence: With the last separator's states copied to every separator, the correct count has a probability of
    {{ p | fmt }}. Copying the first separator's states instead lowers it by {{ mean(effect) }}.
  key: Giving every separator the first one's states, rather than the last one's, lowers the correct count's probability
    by {{ effect.value | fmt }}.
any_copy_does_damage:
  sentence: So copying either separator damages the answer, whichever count it holds.
  key: But either copy damages the answer.
last_object_effects:
  sentence: When CountScope reads the last object and the tokens around it, the probability of the total is
    {{ mean(few) }} above the control for three to five objects, and {{ mean(many) }} above it for seven to nine.
  key: Reading the last object raises the total's probability by {{ few.value | fmt }} for up to five objects, and by
    {{ many.value | fmt }} for seven or more.
nothing_to_lose:
  sentence: The effect is too small even for few objects, so we cannot tell whether it fades with more.
  key: The first effect is too small to show any fading.

# Both tests of claims 8 and 12.
count_depths:
  sentence: As CountScope is given more and more layers, the count {% for n in layers %}{{ n }}
    {{ "appears" if loop.first }} at layer {{ layers[n] }}{{ "." if loop.last else "," }} {% endfor %} The rank
    correlation of count and layer is {{ correlation | fmt }}.
  key: The rank correlation between a count and the layer at which it appears is {{ correlation | fmt }}.
crowded_images:
  sentence: The model counts {{ mean(bands, "z.0f") }} % of crowded images correctly when they are cut into bands, and
    {{ mean(steps, "z.0f") }} % with a chain of thought.
  key: Accuracy is {{ bands.value | fmt(".0f") }} % with bands and {{ steps.value | fmt(".0f") }} % with a
    chain of thought.
floor_or_ceiling:
  sentence: Both accuracies are too close to 0 %, or both to 100 %, to be compared.
  key: Both are too close to one end of the scale to be compared.
