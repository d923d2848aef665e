"""Fixed messages to people, in each language."""

from contracts.envelope import Language, Value

_WORDS: dict[str, tuple[str, str]] = {
    "working": ("Working on it as {ticket}:", "已开始处理（{ticket}）："),
    "queued": ("Queued as {ticket}:", "已排队（{ticket}）："),
    "pull": ("Pull request: {url}", "拉取请求：{url}"),
    "draft": ("Draft pull request: {url}", "拉取请求草稿：{url}"),
    "branch": ("Delivered on branch `{branch}`.", "已提交到分支 `{branch}`。"),
    "checks_passed": ("Checks passed at {commit}.", "检查已通过（{commit}）。"),
    "checks_failed": ("Checks fail at {commit}.", "检查未通过（{commit}）。"),
    "base_fails": ("They fail on the base branch too.", "基础分支上同样未通过。"),
    "base_passes": ("They pass on the base branch.", "基础分支上可以通过。"),
    "unchecked": ("No checks are configured.", "未配置检查。"),
    "seen_to_pass": ("Commands that the runner saw pass:", "执行机确认通过的命令："),
    "unfinished": ("This work is not finished.", "这项工作尚未完成。"),
    "asked_at": ("Asked for at {url}", "请求来源：{url}"),
    "by_an_agent": (
        "Written by superagent, an AI agent, as {ticket}.",
        "由 AI 智能体 superagent 编写（{ticket}）。",
    ),
    "details": ("Details", "详情"),
    "latest_round": ("Latest update", "最近更新"),
    "cut_short": ("(Cut short. The panel has all of it.)", "（内容过长，已截断。全文见面板。）"),
    "duplicate": ("(A duplicate, withdrawn.)", "（重复内容，已撤回。）"),
    "ci_failed_at": ("CI failed at {commit}", "CI 在 {commit} 失败"),
    "pictures_in_panel": (
        "Pictures ({count}) cannot be attached here: see {ticket} in the panel.",
        "此处无法附加图片（{count} 张），请在面板中查看 {ticket}。",
    ),
    "for_a_pull": ("Follows up on #{number}.", "接续 #{number}。"),
    "for_a_fork": (
        "Follows up on #{number}. That comes from a fork, which the agent cannot push to.",
        "接续 #{number}。它来自复刻仓库，智能体无法向其推送。",
    ),
    "refused_hosts": (
        "The sandbox refused {hosts}; the operator can list hosts under `network`.",
        "沙箱拒绝了 {hosts}；管理员可以在 `network` 中放行。",
    ),
    "failed": ("{ticket} failed:", "{ticket} 失败："),
    "blocked": ("{ticket} is blocked:", "{ticket} 受阻："),
    "dropped": ("{ticket} is dropped:", "{ticket} 已放弃："),
    "model": ("{ticket} cannot reach its model:", "{ticket} 无法使用模型："),
    "preparation": ("{ticket} could not be set up:", "{ticket} 的环境准备失败："),
    "agent": ("{ticket} has trouble with its coding agent:", "{ticket} 的编码代理出了问题："),
    "delivery": ("{ticket} could not be delivered:", "{ticket} 交付失败："),
    "watchdog": ("{ticket} is not getting on, so it is held:", "{ticket} 没有进展，已暂停："),
    "sign_repetition": (
        "The same call ({tools}) gave the same result {times} times in a row ({steps}).",
        "同一个调用（{tools}）连续 {times} 次得到相同结果（{steps}）。",
    ),
    "sign_cycle": (
        "The same calls ({tools}) went round {times} times with the same results ({steps}).",
        "同一组调用（{tools}）循环了 {times} 次，结果相同（{steps}）。",
    ),
    "sign_errors": (
        "{times} calls in a row ({tools}) failed with the same error ({steps}).",
        "连续 {times} 次调用（{tools}）因同一错误失败（{steps}）。",
    ),
    "sign_barren": (
        "{times} model calls have changed no file ({steps}).",
        "{times} 次模型调用没有改动任何文件（{steps}）。",
    ),
    "sign_silence": ("The worker has taken no step for {span}.", "已有 {span} 没有任何动作。"),
    "sign_unattended": ("A message has gone unread for {span}.", "有消息已 {span} 未被读取。"),
    "sign_stuck": (
        "A model judges the work stuck ({steps}): {reason}",
        "模型判断工作陷入停滞（{steps}）：{reason}",
    ),
    "sign_drifting": (
        "A model judges that the work has left the request ({steps}): {reason}",
        "模型判断工作偏离了请求（{steps}）：{reason}",
    ),
    "how_to_retry": ("Reply /retry to try again.", "回复 /retry 重试。"),
    "budget": (
        "{ticket} has used its budget. Reply /continue to extend it.",
        "{ticket} 的预算已用完。回复 /continue 追加预算。",
    ),
    "day_budget": (
        "Today's budget is used, so {ticket} waits until tomorrow. Reply /continue to extend it.",
        "今日预算已用完，{ticket} 将在明天继续。回复 /continue 追加预算。",
    ),
    "protected": (
        "{ticket} changes protected paths, so nothing is pushed yet:",
        "{ticket} 改动了受保护的路径，尚未推送：",
    ),
    "how_to_release": ("Reply /release to push it.", "回复 /release 即可推送。"),
    "pull_was_closed": (
        "{ticket} has new commits, but its pull request was closed. "
        "Reply /retry to open a new one, or /stop.",
        "{ticket} 有新的提交，但拉取请求已关闭。回复 /retry 新开一个，或回复 /stop。",
    ),
    "ci_gave_up": (
        "CI still fails after {attempts} attempts, so {ticket} is held. Reply to go on.",
        "尝试 {attempts} 次后 CI 仍然失败，{ticket} 已暂停。回复即可继续。",
    ),
    "stopped_by_operator": ("The operator has stopped {ticket}.", "管理员已停止 {ticket}。"),
    "stopped_elsewhere": (
        "A teammate has stopped {ticket}, from another conversation.",
        "有同事在其他对话中停止了 {ticket}。",
    ),
    "request_parked": (
        "I met an error of mine. Your request is kept, and waits for the operator.",
        "遇到内部错误。请求已保留，正在等待管理员处理。",
    ),
    "parked": (
        "{ticket} met an error of mine, and waits for the operator.",
        "{ticket} 遇到内部错误，正在等待管理员处理。",
    ),
    "request_dismissed": (
        "I met an error of mine, and have not taken this up. Please ask again.",
        "遇到内部错误，这个请求未被处理。请再提一次。",
    ),
    "merged": ("{ticket} is merged: {url}", "{ticket} 已合并：{url}"),
    "closed": ("{ticket} was closed without merging: {url}", "{ticket} 未合并即已关闭：{url}"),
    "deferred": (
        "I cannot reach my model. Your request is kept, and I will take it up when I can.",
        "暂时无法使用模型。请求已保留，恢复后会自动处理。",
    ),
    "which_repo": (
        "Which repository is this for? Ask again and name one of: {repos}.",
        "这是哪个仓库的事？请再提一次，并指明其中之一：{repos}。",
    ),
    "which_ticket": (
        "I cannot tell which ticket to stop. Write /stop and its id.",
        "无法确定要停止哪个工单。请回复 /stop 加上工单号。",
    ),
    "no_repo": (
        "I have no repository to do this in. The operator can add one under [[repos]].",
        "没有可用于此事的仓库。管理员可以在 [[repos]] 中添加。",
    ),
    "needs_allowed": (
        "This is beyond the current ticket. Someone who may start work has to ask for it.",
        "这超出了当前工单的范围，需要由可以发起工作的人提出。",
    ),
    "handed_back": (
        "{ticket} could not take this on. Please ask again, with more detail.",
        "{ticket} 无法处理这个请求。请补充细节后再提一次。",
    ),
    "too_many": (
        "You are over the limit on messages, so I have not read this one. Ask again in a minute.",
        "消息数量超出上限，这条消息未被处理。请一分钟后再提。",
    ),
    "not_read": (
        "I am not set up to work here. The operator can add `{scope}` to my configuration.",
        "我还没有配置为在这里工作。管理员可以把 `{scope}` 加入配置。",
    ),
    "edited": (
        "This was edited, and I cannot confirm that the editor may start work, so I have not "
        "taken it as a request. Ask again in a new comment.",
        "这条内容被编辑过，无法确认编辑者可以发起工作，因此没有当作请求处理。请发一条新评论再提一次。",
    ),
    "no_ticket": ("No ticket follows this thread.", "这个话题还没有对应的工单。"),
    "no_such_ticket": ("I know of no such ticket here.", "这里没有这个工单。"),
    "dismissed": (
        "{ticket} met an error of mine, and has not delivered its last result.",
        "{ticket} 遇到内部错误，最近的结果未能交付。",
    ),
    "not_allowed": (
        "Only someone who may start work can use /{command}.",
        "只有可以发起工作的人才能使用 /{command}。",
    ),
    "mandate_lapsed": (
        "The policy no longer allows {ticket}. Ask again as a new request.",
        "当前策略已不允许 {ticket}。请重新发起请求。",
    ),
    "runner_offline": (
        "It waits for a runner that can take {repo}.",
        "正在等待可以处理 {repo} 的执行机上线。",
    ),
    "named_runner_offline": (
        "It waits for the runner `{runner}`, which is offline or does not take {repo}.",
        "正在等待执行机 `{runner}`：它不在线，或不处理 {repo}。",
    ),
    "chosen": ("Got it.", "已收到。"),
    "already_chosen": ("This is already answered.", "这个问题已经有人回答了。"),
    "may_not_choose": (
        "Only someone who may start work can answer this.",
        "只有可以发起工作的人才能回答。",
    ),
    "picture_refused": ("A picture could not be attached.", "有图片未能附上。"),
    "filtered": (
        "This chat's content filter refused my message. "
        "The operator can read it with `superagent show {id}`.",
        "消息被本群的内容审查拦截。管理员可以用 `superagent show {id}` 查看。",
    ),
    "stage_queued": ("{ticket} is queued.", "{ticket} 正在排队。"),
    "stage_working": ("{ticket} is being worked on.", "{ticket} 正在处理。"),
    "stage_waiting": ("{ticket} is waiting.", "{ticket} 正在等待。"),
    "stage_question": ("{ticket} waits for an answer.", "{ticket} 在等待回答。"),
    "stage_review": ("{ticket} waits for review.", "{ticket} 在等待评审。"),
    "stage_held": ("{ticket} is held.", "{ticket} 已暂停。"),
    "stage_failed": ("{ticket} failed.", "{ticket} 失败了。"),
    "stage_done": ("{ticket} is done.", "{ticket} 已完成。"),
    "stage_dropped": ("{ticket} was dropped.", "{ticket} 已放弃。"),
    "stage_stopped": ("{ticket} was stopped.", "{ticket} 已停止。"),
}


class Phrase(Value, frozen=True):
    """Stored by key, so a key and its facts are format; its words are not."""

    key: str
    facts: dict[str, str] = {}

    def words(self, language: Language) -> str:
        english, chinese = _WORDS[self.key]
        return (chinese if language == "zh" else english).format_map(self.facts)


def phrase(key: str, **facts: object) -> Phrase:
    made = Phrase(key, {name: str(fact) for name, fact in facts.items()})
    made.words("en")  # A wrong key or a missing fact must fail here, not in every later reader.
    return made


def frame(lead: Phrase | None, notes: tuple[Phrase, ...], language: Language) -> tuple[str, str]:
    """The paragraphs before and after a message's own words; either may be empty."""
    return lead.words(language) if lead else "", "\n".join(n.words(language) for n in notes)
