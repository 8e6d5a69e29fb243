import torch

from course_lib import audit
from course_lib.checking.audit_report import finding_html
from kernelgrad.audit import Finding

X = torch.linspace(1, 2, 20, requires_grad=True)


def test_wrong_gradient_has_a_plot_with_alt_text_and_a_lesson():
    page = audit(lambda x: x * x.detach(), X)._repr_html_()
    assert "0.5 times the right value" in page
    assert 'alt="Scatter plot of the gradient' in page
    assert "03_adjoint_launches" in page


def test_no_plot_where_it_would_show_nothing():
    assert "<img" not in audit(torch.sin, X)._repr_html_()
    assert "<img" not in audit(lambda x: x.detach().sin(), X)._repr_html_()


def test_undecided_is_not_shown_as_a_pass():
    page = audit(lambda x: x.sin() + 1e7, X)._repr_html_()
    assert "1 undecided" in page
    assert "passed" not in page


def test_user_text_is_escaped():
    def fails(x):
        raise ValueError("<script>`<b>`</script>")

    for page in (audit(fails, X)._repr_html_(), finding_html(Finding("<b>", "<script>"))):
        assert "<script>" not in page and "<b>" not in page
        assert "&lt;script&gt;" in page
