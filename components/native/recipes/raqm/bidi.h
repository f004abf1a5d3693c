/* The order of left-to-right and right-to-left text, from the crate unicode-bidi. */

/* `level` is 0, 1, or -1 to go by the text. It becomes the paragraph's. `runs` has room for `length`. */
size_t bidi_runs(const uint32_t *text, size_t length, int *level, _raqm_bidi_run *runs);

static _raqm_bidi_run *_raqm_bidi_itemize(raqm_t *rq, size_t *run_count) {
    int level = rq->base_dir == RAQM_DIRECTION_RTL ? 1 : rq->base_dir == RAQM_DIRECTION_LTR ? 0 : -1;
    _raqm_bidi_run *runs = calloc(rq->text_len, sizeof *runs);
    *run_count = runs == NULL ? 0 : bidi_runs(rq->text, rq->text_len, &level, runs);
    rq->resolved_dir = level == 1 ? RAQM_DIRECTION_RTL : RAQM_DIRECTION_LTR;
    return runs;
}

static raqm_direction_t _raqm_detect_direction(raqm_t *rq) {
    raqm_t undecided = *rq;
    size_t run_count;
    undecided.base_dir = RAQM_DIRECTION_DEFAULT;
    free(_raqm_bidi_itemize(&undecided, &run_count));
    return undecided.resolved_dir;
}
