"""The text that a browser would show."""

import time

import pytest

from tfidf_spark.kernels.text.markup import visible_text


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("", ""),
        ("1 < 2 &amp;lt; caf&eacute;", "1 < 2 &lt; café"),
        ("<head><title>no</title><style>p {}</style></head>oak<script>'<p>no'</script><!-- no -->", "oak"),
        ("<template>no</template><noscript>no</noscript><dialog>no</dialog><dialog open>oak</dialog>", "oak"),
        ("<p hidden>no<p style='color: red; DISPLAY : none'>no<p style='visibility:hidden'>no<p>oak", "oak"),
        ("un<b>break</b><a href='a>b'>able</a> <i> oak\n\n elm</i>", "unbreakable oak elm"),
        ("oak<div><h1>elm</h1> <ul><li>ash<li>fir</ul></div>yew", "oak\n\nelm\n\nash\n\nfir\n\nyew"),
        ("oak <br> elm<br><br>ash", "oak\nelm\n\nash"),
        ("<table><tr><td>oak<td>elm<tr><th>ash</table>", "oak elm\n\nash"),
        ("<pre>oak\n<b>elm\nash</b></pre>fir\nyew", "oak\nelm\nash\n\nfir yew"),
    ],
)
def test_visible_text(html, text):
    assert visible_text(html) == text


@pytest.mark.parametrize(("start", "end"), [("<div>", "</div>"), ("<ul><li>", "</ul>"), ("<span><p></p>", "</span>")])
def test_a_deep_page_keeps_its_text_and_takes_linear_time(start, end):
    depth, started = 100_000, time.process_time()
    inner = "o<b>a</b>k<div hidden><div>no</div>no</div><script>'<div>'</script><div>elm</div>"
    assert visible_text(f"{start * depth}{inner}{end * depth}ash") == "oak\n\nelm\n\nash"
    assert time.process_time() - started < 5  # The parser alone is quadratic here.
