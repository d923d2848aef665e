import unittest

from bills import split, with_tip


class BillsTest(unittest.TestCase):
    def test_a_tip_is_added(self):
        self.assertEqual(with_tip(2000, 15), 2300)

    def test_an_even_bill_is_shared_equally(self):
        self.assertEqual(split(900, 3), [300, 300, 300])

    def test_somebody_has_to_pay(self):
        self.assertRaises(ValueError, split, 900, 0)
