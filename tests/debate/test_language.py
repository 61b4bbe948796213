import pytest

from innerpond.text.language import language_of

DIFF = "diff --git a/pay.py b/pay.py\n--- a/pay.py\n+++ b/pay.py\n@@ -1,2 +1,3 @@\n def pay(order, card):\n"


@pytest.mark.parametrize(
    "question",
    [
        "用 PostgreSQL、MySQL 还是 DynamoDB？",
        "用 Amazon Aurora Serverless、Google Cloud Spanner 还是 Azure Cosmos DB？",
        "React Native、Flutter、Kotlin Multiplatform 還是 Ionic?",
        "redis、kafka、rabbitmq、nats 选哪个",
        "Spring Boot vs Quarkus vs Micronaut 性能评测",
        "把 user_id, created_at, updated_at, deleted_at 加到 order_items 吗",
        "for in 和 for of 的区别",
        "is 和 == 有什么区别",
        "报错 the connection was closed by the server 怎么办？",
        "“What should we do with the rest of this?” 怎么翻译？",
        "为什么失败\nError: the pool is full, which is why it was closed\nat main in app.js",
        "SELECT id, name, total FROM orders\nWHERE total > 5 AND paid ORDER BY name\n怎么优化？",
        "奈雪の茶怎么样？",
        "“ありがとうございます”是什么意思？",
        "你好",
    ],
)
def test_names_and_code_do_not_hide_a_chinese_question(question):
    assert language_of(question) == "zh"


@pytest.mark.parametrize(
    "question",
    [
        "Should we use 阿里云, 腾讯云 or 华为云?",
        "What is 中华人民共和国？",
        "What does 塞翁失马，焉知非福 mean?",
        "How do I reply to 你好吗",
        'Translate "我们应该用什么数据库，还是不用？" into the language of Goethe',
        "美的 is our supplier. Should we switch?",
        "微信支付 and 支付宝: which?",
        "Why does this fail?\n    # 这是为什么\n    pay()  \n    # 请不要删除这一行",
    ],
)
def test_quoted_chinese_leaves_a_question_english(question):
    assert language_of(question) == "en"


@pytest.mark.parametrize(
    "question",
    [
        "PostgreSQL と MySQL、どちらを使用すべき？",
        "日本国憲法第九条改正問題の是非",
        "「你好吗」の意味は？",
        "御都合は如何ですか",
        "PostgreSQL과 MySQL 중 무엇을 써야 하나요?",
        "大韓民國 憲法 改正은 必要한가?",
        "Sollen wir 微信 benutzen?",
        "Is 阿里巴巴 profitable?",
        DIFF + "+    # 这是退款的逻辑\n+    card.refund(order.total, order.currency)",
    ],
)
def test_other_text_with_han_characters_is_not_chinese(question):
    assert language_of(question) != "zh"


async def test_the_report_has_the_same_headings_as_for_any_chinese_question(served):
    headings = []
    for question in ("用 PostgreSQL、MySQL 还是 DynamoDB？", "我们应该搬家吗？"):
        reply = await served.ask(messages=[{"role": "user", "content": question}])
        lines = reply.choices[0].message.content.splitlines()
        headings.append(next(line for line in lines if line.startswith("#")))
    assert headings[0] == headings[1]
    assert not headings[0].isascii()
